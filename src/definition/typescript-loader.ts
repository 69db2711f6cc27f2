import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { types } from "node:util";
import { MessageChannel, receiveMessageOnPort, Worker, type MessagePort } from "node:worker_threads";
import type * as Jiti from "jiti";
import { requireInstalled } from "../runtime/installed.ts";
import { ownVersion, threadModule } from "../runtime/own-package.ts";
import type { CompilerData } from "./compiler-thread.ts";
import { nearestHolding } from "./job-module.ts";
import { tsconfigOf, type ClassOptions } from "./tsconfig.ts";

/** Imports a TypeScript module. The packages that it imports are loaded by Node, so each exists only once. */
export async function importTypeScript<Exports>(path: string): Promise<Exports> {
  const { createJiti } = requireInstalled("jiti") as typeof Jiti;
  const tsconfig = tsconfigOf(path);
  const prelude = tsconfig.path !== undefined && isCommonJs(path) ? IMPORT_AS_REQUIRED : "";
  const project = nearestHolding("node_modules", dirname(path));
  // jiti looks a file up by its source alone, so each release and each combination of settings has a cache of its own.
  const settings = [...Object.values(tsconfig.classes), prelude].map((each) => (each ? 1 : 0)).join("");
  let compiler: Compiler | undefined;
  const jiti = createJiti(path, {
    tsconfigPaths: (tsconfig.mapped && tsconfig.path) ?? false,
    // The default wraps each module in a Proxy, which every use of an import then pays for.
    interopDefault: false,
    virtualModules: { "batchwright:as-required": asRequired },
    // The default may be the system's temporary directory, where another account could plant code.
    fsCache: project !== undefined && join(project, "node_modules", ".cache", "batchwright", ownVersion(), settings),
    transform: (options) => ({
      code: (compiler ??= new Compiler(tsconfig.classes)).compile(options).replace('"use strict";', `$&${prelude}`),
    }),
  });
  try {
    return await jiti.import<Exports>(path);
  } finally {
    await compiler?.close();
    compiler = undefined;
  }
}

function isCommonJs(module: string): boolean {
  const folder = nearestHolding("package.json", dirname(module));
  return !folder || !/"type"\s*:\s*"module"/.test(readFileSync(join(folder, "package.json"), "utf8"));
}

/** jiti compiles each import to a call of `jitiImport`. */
const IMPORT_AS_REQUIRED = `jitiImport = ((load, adapt) => (...args) => load(...args).then(adapt))(jitiImport, require("batchwright:as-required"));`;

/** A package as a CommonJS project knows it. Node's `import` shows only the names that it can tell from the source. */
function asRequired(exports: { readonly default?: unknown }): unknown {
  if (!types.isModuleNamespaceObject(exports) || Object(exports.default) !== exports.default) return exports;
  const whole = exports.default as { readonly __esModule?: boolean };
  return whole.__esModule ? whole : { __proto__: whole, ...exports };
}

/** The main thread blocks while it waits, and so would never see the compiler's thread die. */
const COMPILE_TIMEOUT_MS = 120_000;

/**
 * Compiles what is not in the cache, in a thread that can be ended. In the job's own thread, the compiler would add half
 * again to the job's memory for as long as it runs.
 */
class Compiler {
  readonly #done = new Int32Array(new SharedArrayBuffer(4));
  readonly #port: MessagePort;
  readonly #worker: Worker;

  constructor(classes: ClassOptions) {
    const { port1, port2: port } = new MessageChannel();
    const workerData: CompilerData = { classes, port, done: this.#done };
    this.#port = port1;
    this.#worker = new Worker(threadModule("compiler"), { execArgv: [], workerData, transferList: [port] });
    this.#worker.unref();
  }

  /** Blocks, because jiti asks for the code synchronously. */
  compile(options: Jiti.TransformOptions): string {
    Atomics.store(this.#done, 0, 0);
    this.#port.postMessage(options);
    // The notify of the previous answer can arrive late and wake this wait early, so it waits until the flag is set.
    while (Atomics.wait(this.#done, 0, 0, COMPILE_TIMEOUT_MS) === "ok");
    const reply: unknown = receiveMessageOnPort(this.#port)?.message;
    if (typeof reply === "string") return reply;
    throw reply ?? new Error(`The compiler gave no answer for ${options.filename}.`);
  }

  async close(): Promise<void> {
    await this.#worker.terminate();
  }
}
