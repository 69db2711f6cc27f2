import type { StepIdentity } from "../../domain/scope.ts";
import type { Reads } from "../chunk/context-overlay.ts";
import type { Contexts } from "../step-contexts.ts";
import type { PackedError } from "./crossing-errors.ts";

/** Carries a step's items to where `serveRequest` processes them. Order, retries, skips and hooks stay with the step. */
export interface Transport {
  /** How many requests may be under way at once, unless the step gives its `concurrency`. */
  readonly lanes: number;
  /** How many milliseconds of work make a request worth its cost. Requests are sized by it. */
  readonly requestMs: number;
  /** A rejection fails the step. After `signal` has aborted, it should settle soon. */
  process(request: ProcessRequest, signal: AbortSignal): Promise<ProcessAnswer>;
  close(): Promise<void>;
}

/** One attempt at some items, in one stage of a step. Like its answer, it survives `JSON.stringify`. */
export interface ProcessRequest {
  readonly step: StepIdentity;
  /** What the step looks like to the sender. One that was rebuilt differently refuses the request. */
  readonly outline: StepOutline;
  readonly stage: number;
  /** Each is packed by itself. */
  readonly items: readonly string[];
  /** For idempotency keys. */
  readonly places: readonly string[];
  readonly contexts: Contexts<string>;
}

export interface StepOutline {
  readonly shape: string;
  /** A hash of the processors' source, where both sides are known to compile it alike. */
  readonly code?: string | undefined;
}

export interface ProcessAnswer {
  /** One for each item, or just one, for all of them, from `processChunk`. */
  readonly outcomes: readonly Outcome[];
  readonly reads: Contexts<Reads>;
  /** How long the processing took. */
  readonly ms: number;
  /** How long the check of the contexts took, which costs a request the same however few its items. */
  readonly overheadMs: number;
}

/** A packed result, or an error with what the step's policies made of it while it still had its own class. */
export type Outcome = string | { readonly error: PackedError; readonly skips: boolean; readonly retries: boolean };
