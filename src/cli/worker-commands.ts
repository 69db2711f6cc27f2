import { positiveInteger, verb, type Command } from "./commander.ts";
import { handOverIfNeeded } from "./installation.ts";
import { withLogOptions } from "./log-options.ts";
import type { CommonOptions } from "./repository-options.ts";
import type { EnqueueVerbOptions } from "./verbs/enqueue.ts";
import type { WorkerVerbOptions } from "./verbs/worker.ts";

export function addWorkerVerbs(program: Command, exitWith: (code: number) => void): void {
  withLogOptions(
    withQueue(verb(program, "worker", "serve the partitions, steps, chunks and queued launches of jobs")),
    { telemetry: false },
  )
    .argument("<FILE...>", "the .ts or .js modules that export the jobs")
    .option("--slots <count>", "how many partitions to run at once", positiveInteger, 1)
    .option("--lease <duration>", "how long this process may be silent and keep a queued job (default: 30s)")
    .action(async (files: [string, ...string[]], options: WorkerVerbOptions) => {
      await handOverIfNeeded(files[0]);
      exitWith(await (await import("./verbs/worker.ts")).worker(files, options));
    });

  withQueue(verb(program, "enqueue", "ask for a job to be run by a worker"))
    .argument("<FILE>", "a .ts or .js module that exports the job")
    .argument("[key=value...]", "the job's parameters")
    .option("--job <name>", "the job to run, if the file exports several")
    .option("--next", "run the next instance, or resume the last if it is unfinished")
    .action(async (file: string, args: string[], options: EnqueueVerbOptions) => {
      await handOverIfNeeded(file);
      await (await import("./verbs/enqueue.ts")).enqueueJob(file, args, options);
    });

  verb(program, "dequeue", "cancel a queued launch that no worker is running")
    .argument("<LAUNCH_ID>", "its id, as the verb workers lists it")
    .action(async (id: string, options: CommonOptions) => {
      await (await import("./verbs/dequeue.ts")).dequeue(id, options);
    });

  verb(program, "workers", "list the workers, and the jobs that are queued for them").action(
    async (options: CommonOptions) => {
      await (await import("./verbs/workers.ts")).workers(options);
    },
  );
}

function withQueue(command: Command): Command {
  return command
    .option("--queue <url>", "redis://… or postgres://… (default: BATCHWRIGHT_QUEUE, or the repository's PostgreSQL)")
    .option("--pool <name>", "a group of workers (default: default)");
}
