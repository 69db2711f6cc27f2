import { spawn, type ChildProcess } from "node:child_process";
import { EventEmitter, once } from "node:events";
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

/** The processes of one run of a scenario, and the story of what became of them. */
export class Stage {
  readonly story: string[] = [];
  readonly #cwd: string;
  readonly #env: object;
  readonly #events = new EventEmitter();
  readonly #actors = new Set<{
    role: string;
    pid: number;
    ended: Promise<unknown>;
    signal(name: NodeJS.Signals): boolean;
  }>();

  constructor(cwd: string, env: object) {
    this.#cwd = cwd;
    this.#env = env;
  }

  /** Every launch is the very same command. */
  start(role: "run" | "worker") {
    const args = [...ANNOUNCE_POINTS, here("../../dist/cli/main.js"), role, here("job.js"), "--lease", LEASE];
    const child = spawn(process.execPath, args, {
      cwd: this.#cwd,
      env: { ...process.env, ...this.#env },
      stdio: ["ignore", "ignore", "pipe"],
    });
    const pid = Number(child.pid);
    children.add(child.on("exit", () => children.delete(child)));
    this.tell(`${pid} starts: ${role}`);
    createInterface(child.stderr).on("line", (line) => {
      if (!line.startsWith("@")) this.story.push(`    ${pid} ${line}`);
      if (line.startsWith("@") || line.includes("Repository:")) this.#events.emit("progress");
    });
    const ended = once(child, "close").then(([code, signal]) => {
      this.tell(`${pid} ends: ${signal ?? code}`);
      this.#actors.delete(actor);
      this.#events.emit("progress", { code: role === "run" ? code : undefined });
      return code as number | null;
    });
    const actor = { role, pid, ended, signal: (name: NodeJS.Signals) => child.kill(name) };
    this.#actors.add(actor);
    return actor;
  }

  living(role?: string) {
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
