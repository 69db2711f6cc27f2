import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { MessageChannel, receiveMessageOnPort, Worker, type MessagePort } from "node:worker_threads";
import type * as Jiti from "jiti";
import { nearestHolding } from "./job-module.ts";

const require = createRequire(import.meta.url);

/** Imports a TypeScript module. The packages that it imports are loaded by Node, so each exists only once. */
export async function importTypeScript<Exports>(path: string): Promise<Exports> {
  // `require` spares Node the scan of a CommonJS module's source that `import` needs.
  const { createJiti } = require("jiti") as typeof Jiti;
  const project = nearestHolding("node_modules", dirname(path));
  let compiler: Compiler | undefined;
  const jiti = createJiti(path, {
    // The default wraps each module in a Proxy, which every use of an import then pays for.
    interopDefault: false,
    // The default may be the system's temporary directory, where another account could plant code.
    fsCache: project !== undefined && join(project, "node_modules", ".cache", "batchwright"),
    transform: (options) => ({ code: (compiler ??= new Compiler()).compile(options) }),
  });
  try {
    return await jiti.import<Exports>(path);
  } finally {
    await compiler?.close();
    compiler = undefined;
  }
}

const COMPILER_THREAD = `
  const { jitiPath, port, done } = require("node:worker_threads").workerData;
  port.on("message", (options) => {
    try {
      port.postMessage(require(jitiPath).createJiti(options.filename, { fsCache: false }).transform(options));
    } catch (error) {
      port.postMessage(new Error(String(error)));
    }
    Atomics.store(done, 0, 1);
    Atomics.notify(done, 0);
  });`;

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

  constructor() {
    const { port1, port2: port } = new MessageChannel();
    const workerData = { jitiPath: require.resolve("jiti"), port, done: this.#done };
    this.#port = port1;
    this.#worker = new Worker(COMPILER_THREAD, { eval: true, execArgv: [], workerData, transferList: [port] });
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
