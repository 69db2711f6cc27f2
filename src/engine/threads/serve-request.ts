import type { ChunkStep, Stage } from "../../definition/chunk-step.ts";
import { isPromiseLike } from "../../runtime/awaitable.ts";
import { matches } from "../../domain/error-kinds.ts";
import type { StepScope } from "../../domain/scope.ts";
import { callWithItems } from "../../item/async-callbacks.ts";
import { placesByItem, withPlaces } from "../../item/idempotency-key.ts";
import { defined } from "../../item/item-processor.ts";
import { ContextOverlay, cut } from "../chunk/context-overlay.ts";
import { Lanes } from "../chunk/lanes.ts";
import { isSkippable } from "../chunk/skipping.ts";
import { eachContext } from "../step-contexts.ts";
import { packError } from "./crossing-errors.ts";
import { pack, unpack } from "./crossing.ts";
import { checkOutline } from "./outline.ts";
import type { Outcome, ProcessAnswer, ProcessRequest } from "./transport.ts";

/** The part of a processor's scope that the serving side supplies. */
export type ServingScope = Omit<StepScope, "step" | "context" | "jobContext">;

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
  const scope = { ...serving, ...contexts, step: request.step };
  const items = request.items.map(unpack);
  const place = (at: number): string => request.places[at] as string;
  const places = placesByItem((note) => items.forEach((item, at) => note(item, place(at))));
  const calls =
    stage.each === "item"
      ? items.map((item, at) => () => stage.process(item, withPlaces(scope, place.bind(null, at))))
      : [() => callWithItems(items, (list) => stage.process(list, withPlaces(scope, places)))];

  const outcomes: Outcome[] = [];
  const lanes = new Lanes(1);
  for (const call of calls) {
    scope.signal.throwIfAborted();
    try {
      let result = call();
      if (isPromiseLike(result)) result = await result;
      outcomes.push(pack(stage.each === "item" ? defined(result) : result, "A processor's result"));
    } catch (error) {
      const { skip, retry } = step.options;
      const retries = retry?.on !== undefined && matches(retry.on, error);
      outcomes.push({ error: packError(error), skips: isSkippable(skip, error), retries });
    }
    const pause = lanes.pause();
    if (pause) await pause;
  }
  const end = performance.now();
  const reads = eachContext((name) => contexts[name].reads);
  // This fails if a processor has changed anything.
  cut(contexts);
  return { outcomes, reads, ms: end - start, overheadMs: performance.now() - end };
}
