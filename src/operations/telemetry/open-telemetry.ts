import type { JobListener } from "../../definition/listeners.ts";
import { withPeers } from "../../runtime/own-package.ts";

/** Where spans and metrics go. The types are loose, so that nobody who does without OpenTelemetry needs its types. */
export interface OpenTelemetryOptions {
  /** A TracerProvider. The default is the one that is registered globally. */
  readonly tracerProvider?: { getTracer(name: string): unknown } | undefined;
  /** A MeterProvider. The default is the one that is registered globally. */
  readonly meterProvider?: { getMeter(name: string): unknown } | undefined;
}

/** A listener for a launcher or a job, which gives a span for each job, step and partition, and metrics. */
export async function openTelemetry(options: OpenTelemetryOptions = {}): Promise<JobListener> {
  const { instrument } = await withPeers("OpenTelemetry", "@opentelemetry/api", () => import("./instruments.ts"));
  return instrument(options);
}
