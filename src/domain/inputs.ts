import type { Awaitable } from "../runtime/awaitable.ts";
import type { StepScope } from "./scope.ts";

/** What a file held. Two contents are the same if their digests are. */
export interface InputContent {
  readonly size: number;
  /** Of all its bytes as they are stored. */
  readonly digest: string;
  /** The store's own mark, which differs after any write. An equal one spares a pass over the file. */
  readonly version: string;
}

/**
 * What a step did with a place. What it has `read` has had an effect. What it has `checked` has only decided whether the
 * job goes on, or what the step makes, so that step can run again on other content.
 */
export type InputRole = "read" | "checked" | "made" | "moved";

/**
 * A use is `open` until its step is sealed, and then `final`, which binds other steps. It is `past` once the instance
 * has itself replaced or moved the file. It is `kept` while its step runs again, and then binds that step too.
 */
export type InputState = "open" | "final" | "past" | "kept";

/** One step's use of one place: a file or a glob, in a spelling that is the same for all steps. */
export interface InputUse extends Partial<InputContent> {
  readonly place: string;
  readonly role: InputRole;
  readonly state: InputState;
  /** For a partition, that of the partitioned step. */
  readonly step: string;
  /** False for a file of no more than a header, with which any other delivery begins too, or of which none committed. */
  readonly hasRecords?: boolean;
  /** For a glob, the places that it stood for. */
  readonly files?: readonly string[];
}

/** A file that a step is about to read. */
export interface OpenedInput extends Omit<InputContent, "digest"> {
  readonly place: string;
  /** Set if other content may have the same version, so that only the digest can tell. */
  readonly isWeak?: boolean;
  /** Takes a pass over the file. */
  readonly digest: () => Promise<string>;
}

/** Whether a file's version alone proves that it holds what it did at `version`. */
export function isAtVersion(file: OpenedInput, version: string | undefined): boolean {
  return file.version === version && !file.isWeak;
}

/** One step's access to the record of its instance's inputs. A nested job shares the record of the job around it. */
export interface Inputs {
  /** The uses of each of `places`, by any step. Asking for many at once saves a query for each. */
  usesOf(places: readonly string[]): Promise<ReadonlyMap<string, readonly InputUse[]>>;
  /** Of the places that a glob matches now, those that are this instance's. The first step to list it decides, until its files are moved. */
  list(glob: string, found: readonly string[]): Promise<ReadonlySet<string>>;
  /** Whether another step has had all of the file at `place`, so that {@link verify} has something to compare. */
  isBound(place: string): Promise<boolean>;
  /** Refuses a file that another step had with other content. */
  verify(file: OpenedInput): Promise<void>;
  /** Verifies a file, and records that the step begins to read it. */
  open(file: OpenedInput): Promise<void>;
  /** Refuses a file from an inbox if another instance has had what it unpacks to. Only for such a file is `digest` called. */
  unpack(place: string, digest: () => Promise<string>): Promise<void>;
  /** Verifies what a file has turned out to hold, and records that the step has read all of it. */
  finish(place: string, content: InputContent, hasRecords?: boolean): Promise<void>;
  /** Records that the step itself has changed what is at `place`, so that earlier uses no longer bind. */
  replace(place: string, role: "made" | "moved"): void;
  /** Another tasklet or command of this execution that was running at `time`, and so may have changed a file then. */
  taskletAt(time: number): string | undefined;
  /** Has what is recorded stored with the next commit. Otherwise it may wait until the step's last. */
  flush(): void;
  /** Has `verify` called before each commit, until the returned function is called and what was read has committed. */
  watch(verify: () => Awaitable<void>): () => void;
}

const INPUTS = Symbol.for("batchwright.inputs");

/** The part of a scope from which {@link inputsOf} gets the record back. */
export function inputsScope(inputs: Inputs): object {
  return { [INPUTS]: inputs };
}

/** Undefined where there is no instance, as in a test of a reader. */
export function inputsOf(scope: StepScope): Inputs | undefined {
  return INPUTS in scope ? (scope[INPUTS] as Inputs) : undefined;
}

/** Whether a use has taken the file's content, and the instance has not replaced that since. */
export function isReading({ role, state }: InputUse): boolean {
  return (role === "read" || role === "checked") && state !== "past";
}

/** Whether a step has done its work with the whole content, which can no longer be changed for another. */
export function isConsumed({ role, state, digest, files }: InputUse): boolean {
  return role === "read" && (state === "final" || state === "kept") && (digest ?? files) !== undefined;
}

/** Whether what is at the place is a step's own work. */
export function isProduct({ role, state }: InputUse): boolean {
  return role === "made" && state !== "past";
}
