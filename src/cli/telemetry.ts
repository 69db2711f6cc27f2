import { resolve } from "node:path";
import { importJobModule } from "../definition/job-module.ts";
import type { JobListener } from "../definition/listeners.ts";
import { messageOf } from "../errors/errors.ts";
import { settlesWithin } from "../engine/abort.ts";
import { UsageError } from "./exit-codes.ts";
import { logMessage } from "./log.ts";

export interface Telemetry {
  readonly listeners: readonly JobListener[];
  /** Sends what is still buffered. A collector that is away changes no job's outcome. */
  shutdown(): Promise<unknown>;
}

const SHUTDOWN_MS = 10_000;

/** Loads the module that `--telemetry` names, which registers the user's own SDK and exports the way to end it. */
export async function loadTelemetry(file: string | undefined): Promise<Telemetry> {
  if (!file) return { listeners: [], shutdown: async () => {} };
  const { default: sdk } = await importJobModule(resolve(file));
  if (!canShutDown(sdk)) {
    throw new UsageError(`The default export of ${file} must have a shutdown() method, as OpenTelemetry's SDK has.`);
  }
  const { openTelemetry } = await import("../operations/telemetry/open-telemetry.ts");
  const flush = async (): Promise<void> => {
    try {
      await sdk.shutdown();
    } catch (error) {
      logMessage("warn", `Telemetry could not be sent: ${messageOf(error)}`);
    }
  };
  return { listeners: [await openTelemetry()], shutdown: () => settlesWithin(flush(), SHUTDOWN_MS) };
}

function canShutDown(sdk: unknown): sdk is { shutdown(): unknown } {
  return typeof sdk === "object" && sdk !== null && "shutdown" in sdk && typeof sdk.shutdown === "function";
}
