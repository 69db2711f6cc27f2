import { callWithin } from "../../database/ambient.ts";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import type { ChunkStep, Stage } from "../../definition/chunk-step.ts";
import { hasImported } from "../../definition/job-module.ts";
import { matches } from "../../domain/retry.ts";
import type { RecordPlace, StepIdentity, StepScope } from "../../domain/scope.ts";
import { InputChangedError, JobDefinitionError } from "../../errors/errors.ts";
import { callWithItems, LOOSE_IN_PROCESS_CHUNK } from "../../item/async-callbacks.ts";
import { placesByItem, withPlaces } from "../../item/idempotency-key.ts";
import { noOrigins, originsByItem } from "../../item/origin-of.ts";
import { defined } from "../../item/item-processor.ts";
import { isPromiseLike, settled } from "../../runtime/awaitable.ts";
import { ContextOverlay, cut, type Reads } from "../chunk/context-overlay.ts";
import { Lanes } from "../chunk/lanes.ts";
import { isSkippable } from "../chunk/skipping.ts";
import { eachContext, type Contexts } from "../step-contexts.ts";
import { pack, packError, unpack, type PackedError } from "./crossing.ts";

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
  /** For `scope.originOf`, if the step's code may ask. */
  readonly origins?: readonly (RecordPlace | null)[] | undefined;
  /** Set if the records have moved, so that their places must give no keys. */
  readonly refusesKeys?: boolean;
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
  /** The places for which keys were asked. */
  readonly issued?: readonly string[];
  /** How long the processing took. */
  readonly ms: number;
  /** How long the check of the contexts took, which costs a request the same however few its items. */
  readonly overheadMs: number;
}

/** A packed result, or an error with what the step's policies made of it while it still had its own class. */
export type Outcome = string | { readonly error: PackedError; readonly skips: boolean; readonly retries: boolean };

/**
 * What a step that is rebuilt from the module at `path` must agree with. Source text counts only if the other side will
 * get the same: a test runner or a loader may have rewritten ours.
 */
export function outlineOf(step: ChunkStep, path: string | undefined): StepOutline {
  const isAsWritten = (file: string): boolean => {
    const text = /\.[cm]?js$/.test(file) && readFileSync(file, "utf8");
    return text !== false && sourcesOf(step).every((source) => text.includes(source));
  };
  const isComparable = path !== undefined && (hasImported(path) || isAsWritten(path));
  return { shape: shapeOf(step), code: isComparable ? codeOf(step) : undefined };
}

function checkOutline(step: ChunkStep, { shape, code }: StepOutline): void {
  const refuse = (how: string): Error =>
    new JobDefinitionError(
      `Step "${step.name}" was built again to process its items elsewhere, and ${how}. ` +
        "A job's steps must depend on its parameters alone.",
    );
  if (shape !== shapeOf(step)) throw refuse(`there it is ${shapeOf(step)} and not ${shape}`);
  if (code !== undefined && code !== codeOf(step)) throw refuse("there its processors have other code");
}

function shapeOf({ options: { chunkSize, skip, retry, rateLimit }, processors }: ChunkStep): string {
  const options = JSON.stringify({ chunkSize, skip: skip?.limit, retry: retry?.attempts, rateLimit });
  return `step(${options})${processors.map(({ method }) => `.${method}()`).join("")}`;
}

function sourcesOf({ processors }: ChunkStep): string[] {
  return processors.flatMap(({ source }) => source ?? []);
}

function codeOf(step: ChunkStep): string {
  return createHash("sha256").update(sourcesOf(step).join("\0")).digest("hex");
}

/** The part of a processor's scope that the serving side supplies. */
export type ServingScope = Omit<StepScope, "step" | "context" | "jobContext" | "dryRun" | "originOf">;

/** Has one thread's requests served one at a time, unless their step allows its processors `concurrency`. */
export function turns(): (step: ChunkStep, serve: () => Promise<ProcessAnswer>) => Promise<ProcessAnswer> {
  let latest: Promise<void> | undefined;
  return (step, serve) => {
    if (step.options.concurrency !== undefined) return serve();
    const answer = latest ? latest.then(serve) : serve();
    latest = settled(answer);
    return answer;
  };
}

/** Processes a request's items, one after another, with a step that was rebuilt here. */
export async function serveRequest(
  step: ChunkStep,
  request: ProcessRequest,
  serving: ServingScope,
): Promise<ProcessAnswer> {
  checkOutline(step, request.outline);
  const start = performance.now();
  const stage = step.stages[request.stage] as Stage;
  const contexts = eachContext((name) => ContextOverlay.readOnly(name, request.contexts[name]));
  const items = request.items.map(unpack);
  const originAt = (at: number): RecordPlace | undefined => (request.origins ?? noOrigins())[at] ?? undefined;
  const originOf = originsByItem((note) => items.forEach((item, at) => note(item, at)), originAt);
  // A dry run calls its processors itself.
  const scope = { ...serving, ...contexts, step: request.step, dryRun: false, originOf };
  const place = (at: number): string => request.places[at] as string;
  const issued: string[] = [];
  const issue = (asked: string): string => {
    issued.push(asked);
    if (request.refusesKeys) throw new InputChangedError("This record has moved, and so has no idempotency key.");
    return asked;
  };
  const places = placesByItem((note) => items.forEach((item, at) => note(item, place(at))), issue);
  const calls =
    stage.each === "item"
      ? items.map(
          (item, at) => () =>
            stage.process(
              item,
              withPlaces(
                scope,
                () => issue(place(at)),
                () => originAt(at),
              ),
            ),
        )
      : [() => callWithItems(items, (list) => stage.process(list, withPlaces(scope, places)), LOOSE_IN_PROCESS_CHUNK)];

  const outcomes: Outcome[] = [];
  const lanes = new Lanes(1);
  let refusal: Error | undefined;
  const code = { kind: "step", fail: (error: Error) => (refusal ??= error) } as const;
  for (const call of calls) {
    scope.signal.throwIfAborted();
    try {
      let result = callWithin(code, call);
      if (isPromiseLike(result)) result = await result;
      outcomes.push(pack(stage.each === "item" ? defined(result) : result, "A processor's result"));
    } catch (error) {
      const { skip, retry } = step.options;
      const retries = retry?.on !== undefined && matches(retry.on, error);
      outcomes.push({ error: packError(error), skips: isSkippable(skip, error), retries });
    }
    if (refusal) throw refusal;
    const pause = lanes.pause();
    if (pause) await pause;
  }
  const end = performance.now();
  const reads = eachContext((name) => contexts[name].reads);
  // This fails if a processor has changed anything.
  cut(contexts);
  return { outcomes, reads, issued, ms: end - start, overheadMs: performance.now() - end };
}
