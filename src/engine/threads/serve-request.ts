import { setImmediate as nextTurn } from "node:timers/promises";
import type { ChunkStep, Stage } from "../../definition/chunk-step.ts";
import { isPromiseLike } from "../../runtime/awaitable.ts";
import { matches } from "../../domain/error-kinds.ts";
import type { StepScope } from "../../domain/scope.ts";
import { placesByItem, withPlaces } from "../../item/idempotency-key.ts";
import { defined } from "../../item/item-processor.ts";
import { ContextViews } from "../chunk/context-views.ts";
import { Pacer } from "../chunk/pacer.ts";
import { isSkippable } from "../chunk/skipping.ts";
import { packError } from "./crossing-errors.ts";
import { pack, unpack } from "./crossing.ts";
import { checkOutline } from "./outline.ts";
import type { Outcome, ProcessAnswer, ProcessRequest } from "./transport.ts";

/** The part of a processor's scope that the serving side supplies. */
export type Surroundings = Omit<StepScope, "step" | "context" | "jobContext">;

/** Processes a request's items, one after another, with a step that was rebuilt here. */
export async function serveRequest(
  step: ChunkStep,
  request: ProcessRequest,
  surroundings: Surroundings,
): Promise<ProcessAnswer> {
  checkOutline(step, request.outline);
  const start = performance.now();
  const stage = step.stages[request.stage] as Stage;
  const contexts = new ContextViews(request.contexts);
  const scope = { ...surroundings, ...contexts.scope, step: request.step };
  const items = request.items.map(unpack);
  const place = (at: number): string => request.places[at] as string;
  const places = placesByItem((note) => items.forEach((item, at) => note(item, place(at))));
  const calls =
    stage.each === "item"
      ? items.map((item, at) => () => stage.process(item, withPlaces(scope, place.bind(null, at))))
      : [() => stage.process([...items], withPlaces(scope, places))];

  const outcomes: Outcome[] = [];
  const pacer = new Pacer();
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
    if (pacer.isDue()) await nextTurn();
  }
  const end = performance.now();
  return { outcomes, reads: contexts.finish(), ms: end - start, overheadMs: performance.now() - end };
}
