import { spawn, type ChildProcess } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { preloading } from "../../src/testing/crash-points.ts";

const here = (path: string) => fileURLToPath(new URL(path, import.meta.url));

const LEASE = "800ms";
const ANNOUNCE_POINTS = preloading(
  `try { process.getBuiltinModule("fs").writeSync(2, "@" + reached.point + "\\n"); } catch {}`,
);

const children = new Set<ChildProcess>();
process.on("exit", () => children.forEach((child) => child.kill("SIGKILL")));

/** An exit code, or the signal that ended a process. */
export type Ending = number | NodeJS.Signals;

interface Actor {
  readonly role: "run" | "worker";
  readonly ended: Promise<Ending>;
  /** By its last word: a launch is recovering or running the job, or a worker is in a step. */
  isAtWork: boolean;
  signal(name: NodeJS.Signals): boolean;
}

/** The processes of one run of a scenario, and the story of what became of them. */
export class Stage {
  readonly story: string[] = [];
  stepsEnded = 0;
  readonly #cwd: string;
  readonly #wipes: boolean;
  readonly #env: object;
  readonly #events = new EventEmitter();
  readonly #actors = new Set<Actor>();

  /** With `wipes`, each process has a working and temporary directory of its own, which goes when it does. */
  constructor(cwd: string, env: object, wipes: boolean) {
    this.#wipes = wipes;
    this.#cwd = cwd;
    this.#env = env;
  }

  /** Every launch is the very same command. */
  start(role: Actor["role"]) {
    const args = [...ANNOUNCE_POINTS, here("../../dist/cli/main.js"), role, here("job.js"), "--lease", LEASE];
    const own = this.#wipes ? mkdtempSync(`${this.#cwd}-`) : undefined;
    const child = spawn(process.execPath, args, {
      cwd: own ?? this.#cwd,
      env: { ...process.env, ...this.#env, ...(own && { TMPDIR: own }) },
      stdio: ["ignore", "ignore", "pipe"],
    });
    const pid = Number(child.pid);
    children.add(child.on("exit", () => children.delete(child)));
    this.tell(`${pid} starts: ${role}`);
    createInterface(child.stderr).on("line", (line) => {
      if (!line.startsWith("@")) this.story.push(`    ${pid} ${line}`);
      if (!line.startsWith("@") && !line.includes("Repository:")) return;
      if (line === "@step ended") this.stepsEnded++;
      actor.isAtWork = role === "run" ? line !== "@job ended" : line.startsWith("@") && line !== "@step ended";
      this.#events.emit("progress");
    });
    const ended = once(child, "close").then(([code, signal]) => {
      this.tell(`${pid} ends: ${signal ?? code}`);
      if (own) rmSync(own, { recursive: true, force: true });
      this.#actors.delete(actor);
      this.#events.emit("progress", { code: role === "run" ? code : undefined });
      return (signal ?? code) as Ending;
    });
    const actor: Actor = { role, ended, isAtWork: false, signal: (name) => child.kill(name) };
    this.#actors.add(actor);
    return actor;
  }

  living(role?: Actor["role"]) {
    return [...this.#actors].filter((actor) => role === undefined || actor.role === role);
  }

  /** Waits for `count` points of the protocol to be passed, a launch to end, or `limit` ms. Resolves to how many were. */
  progress(count: number, limit: number) {
    return new Promise<number>((resolve) => {
      let passed = 0;
      const done = () => (clearTimeout(timer), this.#events.off("progress", step), resolve(passed));
      const step = (end?: { code?: number | null }) => (end ? end.code !== undefined : ++passed >= count) && done();
      const timer = setTimeout(done, limit);
      this.#events.on("progress", step);
    });
  }

  tell(what: string) {
    this.story.push(`${new Date().toISOString().slice(11, 23)} ${what}`);
  }

  async clear() {
    await Promise.all(this.living().map((actor) => (actor.signal("SIGKILL"), actor.ended)));
  }
}
