import { basename, dirname } from "node:path";
import { extend, isSame, NO_CONTENT, type Content } from "../../src/files/output/disk.ts";
import type { Staged, Segmented } from "../../src/files/output/staging.ts";
import type { PointReached, ProtocolPoint } from "../../src/runtime/protocol-points.ts";
import { decode } from "../../src/values/codec.ts";
import { textOf } from "../support/faulty-proxy.ts";
import type { Call } from "./strace.ts";

/** The file to which a traced job appends each point of the protocol that it passes. */
export const MARKS = "marks.jsonl";

/** A checkpoint, at the moment when it first left the process. */
export interface Checkpoint {
  readonly sent: number;
  readonly files: readonly Segment[];
}

/** What one staging file holds of an output: the bytes that follow `after`. */
type Segment = Staged & { readonly after: Content };

const STATE = /"writer":((?:(?!"writer":)[ -~])*?),"version":1,[ -~]*?"rollbacks":\d+/g;

/**
 * What a job's processes did, one after the other, and what a power cut at any moment would have left of it. It counts only on what POSIX
 * promises: a change lasts once a sync that began after it has returned, of the file for bytes, and of the directory for
 * a name.
 */
export class History {
  readonly calls: readonly Call[];
  readonly checkpoints: readonly Checkpoint[];

  constructor(calls: readonly Call[]) {
    this.calls = calls;
    const sent = new Map<string, Checkpoint>();
    for (const { data, began } of this.find("write", /^socket:|-wal$/)) {
      for (const [text, state = ""] of textOf(data).matchAll(STATE)) {
        const files = sent.has(text) ? undefined : filesIn(state);
        if (files) sent.set(text, { sent: began, files });
      }
    }
    this.checkpoints = [...sent.values()];
  }

  find(kind: Call["kind"], path: RegExp | string = /./) {
    const matches = (each: string) => (typeof path === "string" ? each === path : path.test(each));
    return this.calls.filter((call) => call.kind === kind && matches(call.path));
  }

  /** When the job passed these points. */
  passed(...points: ProtocolPoint[]) {
    const marks = this.find("write").filter(({ path }) => basename(path) === MARKS);
    const pointOf = ({ data }: Call) => (JSON.parse(String(data)) as PointReached).point;
    return marks.filter((mark) => points.includes(pointOf(mark))).map(({ began }) => began);
  }

  /** The first time after `time` that the job passed one of these points. */
  next(time: number, ...points: ProtocolPoint[]) {
    return this.passed(...points).find((passed) => passed > time) ?? Infinity;
  }

  /** When the last sync of `path` to have returned by `time` began. */
  syncedUpTo(path: string, time: number) {
    return Math.max(-1, ...this.find("sync", path).flatMap(({ began, returned }) => (returned < time ? began : [])));
  }

  /** Whether all that was written to a file before `time` would last. */
  isClean(path: string, time: number) {
    const synced = this.syncedUpTo(path, time);
    return this.#changes(path).every(({ began, returned }) => began > time || returned < synced);
  }

  /** Whether a name that was made before `time` would last, with those of the directories above it. */
  isNamed(path: string, time: number): boolean {
    const made = this.calls.find((call) => call.path === path && ["create", "rename", "link"].includes(call.kind));
    if (made && made.returned > this.syncedUpTo(dirname(path), time)) return false;
    return path === dirname(path) || this.isNamed(dirname(path), time);
  }

  /** The staging files of the right epoch that would hold `staged` after a power cut at `time`. */
  holders(staged: Segment, time: number) {
    const paths = new Set(this.find("create").map(({ path }) => path));
    return [...paths].filter((path) => {
      if (/\.(\d+)\.\d+\.(staged|spool)$/.exec(path)?.[1] !== String(staged.epoch)) return false;
      const bytes = this.lasting(path, time).subarray(staged.after.size, staged.size);
      return this.isNamed(path, time) && isSame(extend(staged.after, bytes), staged);
    });
  }

  /** The bytes of a file that would last. */
  lasting(path: string, time: number) {
    const synced = this.syncedUpTo(path, time);
    let bytes = Buffer.alloc(0);
    for (const { kind, data, offset = bytes.length, returned } of this.#changes(path)) {
      if (returned > synced) break;
      const rest = kind === "cut" ? [] : [data, bytes.subarray(offset + data.length)];
      bytes = Buffer.concat([Buffer.concat([bytes], offset), ...rest]);
    }
    return bytes;
  }

  #changes(path: string) {
    return this.calls.filter((call) => call.path === path && ["write", "copy", "cut"].includes(call.kind));
  }
}

/** Undefined for the remains of a state, which the free space of a SQLite page may hold. */
function filesIn(state: string) {
  const within = (value: unknown): Segment[] => {
    if (typeof value !== "object" || value === null) return [];
    if ("epoch" in value && "crc" in value) {
      const all = [...((value as Segmented).earlier ?? []), value as Staged];
      return all.map((segment, at) => ({ ...segment, after: all[at - 1] ?? NO_CONTENT }));
    }
    return (value instanceof Map ? [...value.values()] : Object.values(value)).flatMap(within);
  };
  try {
    return within(decode(state));
  } catch {
    return undefined;
  }
}
