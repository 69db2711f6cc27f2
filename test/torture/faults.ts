import { setTimeout as sleep } from "node:timers/promises";
import type { Fault } from "../support/loopback-stores.ts";
import type { Disk } from "./disk.ts";
import type { Remote } from "./folder.ts";
import type { Random } from "./scenario.ts";
import type { Sender } from "./sender.ts";
import type { Stage } from "./stage.ts";
import type { Wire } from "./wire.ts";

export interface Setting {
  readonly stage: Stage;
  readonly wire: Wire;
  readonly disk: Disk;
  readonly remote: Remote;
  readonly random: Random;
  readonly sender: Sender;
  /** Launches the job, and notes how that ends. */
  readonly launch: () => unknown;
}

function inTransfer(fault: Fault) {
  return async ({ stage, remote, random }: Setting) =>
    (await remote?.disturb(fault, 1 + random.below(4), stage.progress(10, 1000))) === true;
}

/**
 * Each is injected while a launch is alive. When its immediate effect is over, it resolves to whether it landed: a signal
 * misses a process that is idle, starting or leaving, and a full disk misses a step that writes only to a server.
 */
export const FAULTS = {
  async SIGKILL({ stage, random }: Setting) {
    const victim = random.pick(stage.living());
    victim.signal("SIGKILL");
    return (await victim.ended) === "SIGKILL" && victim.isAtWork;
  },

  async SIGTERM({ stage, random }: Setting) {
    const victim = random.pick(stage.living());
    victim.signal("SIGTERM");
    await sleep(random.below(5));
    if (random.below(2) === 0) victim.signal("SIGTERM");
    return victim.isAtWork;
  },

  /** The victim wakes once another has had the time to take over, perhaps in the middle of that one's work. */
  async SIGSTOP({ stage, random, launch }: Setting) {
    const victim = random.pick(stage.living());
    victim.signal("SIGSTOP");
    if (victim.role === "run") launch();
    else await sleep(1200);
    await stage.progress(2 + random.below(10), 4000);
    return victim.signal("SIGCONT") && victim.isAtWork;
  },

  async "double launch"({ stage, random, launch }: Setting) {
    // The job would be over before a second process had started, so two race to take over from a dead one.
    for (const actor of stage.living("run")) actor.signal("SIGKILL");
    launch();
    await sleep(random.below(20));
    launch();
    return true;
  },

  async "cut connections"({ stage, wire, random }: Setting) {
    const cut = await wire.cut(random.pick([0, 5, 30]));
    return cut > 0 && stage.living().some(({ isAtWork }) => isAtWork);
  },

  "cut transfer": inTransfer("cut"),
  "stalled transfer": inTransfer("stall"),
  "lost reply": inTransfer("unanswered"),

  async "full disk"({ stage, disk, random }: Setting) {
    const told = stage.story.length;
    disk.fill(random.pick([0, 4096, 32_768]));
    await stage.progress(30, 1500);
    disk.free();
    return stage.story.slice(told).some((line) => /ENOSPC|disk is full|disk I\/O error/.test(line));
  },

  /** Half the time it is a restart that meets the delivery. */
  async sender({ stage, sender, random }: Setting) {
    const isAtWork = stage.living().some((actor) => actor.isAtWork);
    if (random.below(2) === 0) for (const actor of stage.living("run")) actor.signal("SIGKILL");
    return (await sender.deliver(random)) && isAtWork;
  },
};

export type FaultName = keyof typeof FAULTS;

export function faultsFor({ wire, disk, remote }: Setting): FaultName[] {
  const always = ["SIGKILL", "SIGKILL", "SIGKILL", "SIGTERM", "SIGSTOP", "double launch", "sender"] as const;
  return [
    ...always,
    ...(wire.isUsed ? (["cut connections", "cut connections"] as const) : []),
    ...(remote ? (["cut transfer", "stalled transfer", "lost reply"] as const) : []),
    ...(disk.canFill ? (["full disk"] as const) : []),
  ];
}
