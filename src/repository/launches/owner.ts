import { readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";

/** A process, named so that another on the same host can prove that it has died. */
export interface Owner {
  readonly host: string;
  readonly pid: number;
  /** Where `pid` means this process. Containers can share a host name and all their pids. Empty if unknown. */
  readonly scope: string;
  /** When the process started, which tells it from a later one with the same pid. Empty if unknown. */
  readonly start: string;
}

export function thisProcess(): Owner {
  return { host: hostname(), pid: process.pid, scope: pidScope(), start: statOf(process.pid)?.start ?? "" };
}

export function describeOwner({ pid, host }: Pick<Owner, "pid" | "host">): string {
  return `process ${pid} on ${host}`;
}

/** False means only that there is no proof. */
export function isProvablyDead(owner: Owner): boolean {
  if (owner.scope === "" || owner.scope !== pidScope() || owner.host !== hostname()) return false;
  try {
    process.kill(owner.pid, 0);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ESRCH") return true;
  }
  const stat = statOf(owner.pid);
  return stat !== undefined && owner.start !== "" && (stat.start !== owner.start || stat.state === "Z");
}

function pidScope(): string {
  if (process.platform !== "linux") return process.platform;
  try {
    // A /proc mounted from another pid namespace would describe strangers.
    if (readlinkSync("/proc/self") !== String(process.pid)) return "";
    return `${readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim()} ${readlinkSync("/proc/self/ns/pid")}`;
  } catch {
    return "";
  }
}

function statOf(pid: number): { state: string | undefined; start: string | undefined } | undefined {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
    // The fields after the command's name, which may itself hold spaces and brackets. See proc(5).
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    return { state: fields[0], start: fields[19] };
  } catch {
    return undefined;
  }
}
