import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { exitCode, tasklet, type Tasklet, type TaskletOptions } from "../definition/tasklet.ts";
import { BatchError, JobDefinitionError, messageOf } from "../errors/errors.ts";
import type { StepScope } from "../domain/scope.ts";

export interface CommandOptions extends TaskletOptions {
  readonly cwd?: string;
  /** Added to this process's environment. */
  readonly env?: Readonly<Record<string, string>>;
  /** The step's exit code for each exit code of the program that is no failure. Zero is COMPLETED unless named. */
  readonly exitCodes?: Readonly<Record<number, string>>;
}

/** The program, then its arguments. No shell reads them, so they need no quoting. */
export type CommandLine = readonly [program: string, ...args: string[]];

/** How long a program has between SIGTERM and SIGKILL. */
const KILL_AFTER_MS = 500;
const KEPT_ERROR_LINES = 10;

/**
 * A step that runs a program and logs its output. An exit code that is not zero, and not in `exitCodes`, fails it.
 * At a timeout or a stop the program is ended. After a crash it is run again, so it must be safe to repeat.
 */
export function command(
  name: string,
  line: CommandLine | ((scope: StepScope) => CommandLine),
  options: CommandOptions = {},
): Tasklet {
  const { cwd, env, exitCodes, ...stepOptions } = options;
  const run: Tasklet["run"] = async (scope) => {
    const given = typeof line === "function" ? line(scope) : line;
    if (typeof given === "string")
      throw new JobDefinitionError(`Give command "${name}" a list: ["program", "argument"].`);
    const { code, signal, errors } = await execute(given, { cwd, env }, scope);
    // However a program exits once it has been told to end, the step has stopped and not failed.
    scope.signal.throwIfAborted();
    const mapped = code === null ? undefined : (exitCodes?.[code] ?? (code === 0 ? "COMPLETED" : undefined));
    if (mapped !== undefined && mapped !== "FAILED") return exitCode(mapped);
    const how = code === null ? `was ended by ${signal}` : `exited with code ${code}`;
    throw new BatchError("COMMAND_FAILED", [`${given[0]} ${how}.`, ...errors].join("\n"));
  };
  return {
    ...tasklet(name, run, stepOptions),
    endsOnAbort: true,
    program: { choosesExitCode: exitCodes !== undefined },
  };
}

interface Exit {
  readonly code: number | null;
  readonly signal: NodeJS.Signals | null;
  /** The last lines of standard error. */
  readonly errors: readonly string[];
}

async function execute(
  [program, ...args]: CommandLine,
  { cwd, env }: Pick<CommandOptions, "cwd" | "env">,
  { signal, log }: StepScope,
): Promise<Exit> {
  signal.throwIfAborted();
  // In a process group of its own, the program's children can be ended with it.
  const detached = process.platform !== "win32";
  const options = { cwd, env: { ...process.env, ...env }, detached };
  const child = spawn(program, args, { ...options, stdio: ["ignore", "pipe", "pipe"] });
  const errors: string[] = [];
  createInterface(child.stdout).on("line", (text) => log.info(text));
  createInterface(child.stderr).on("line", (text) => {
    log.warn(text);
    if (errors.push(text) > KEPT_ERROR_LINES) errors.shift();
  });

  const kill = (how: NodeJS.Signals): void => {
    try {
      if (child.pid !== undefined) process.kill(detached ? -child.pid : child.pid, how);
    } catch {
      // It has ended already.
    }
  };
  let killer: NodeJS.Timeout | undefined;
  const end = (): void => {
    kill("SIGTERM");
    killer = setTimeout(kill, KILL_AFTER_MS, "SIGKILL");
  };
  const killNow = (): void => kill("SIGKILL");
  signal.addEventListener("abort", end);
  process.on("exit", killNow);
  try {
    await once(child, "close");
    return { code: child.exitCode, signal: child.signalCode, errors };
  } catch (cause) {
    // Node reports a missing directory as if it were the program that is missing.
    const what = cwd === undefined ? program : `${program} in ${cwd}`;
    throw new BatchError("COMMAND_FAILED", `Cannot run ${what}: ${messageOf(cause)}`, { cause });
  } finally {
    clearTimeout(killer);
    signal.removeEventListener("abort", end);
    process.off("exit", killNow);
  }
}
