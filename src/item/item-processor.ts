import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { StepScope } from "../domain/scope.ts";
import { JobDefinitionError, ValidationError } from "../errors/errors.ts";
import { after, isPromiseLike, type Awaitable } from "../runtime/awaitable.ts";
import { describeIssues } from "../values/option-checks.ts";
import { partOf, placeOf, withPlaces } from "./idempotency-key.ts";

/** What a processor may hand on: anything but `undefined`, and `null`, which filters. */
export type Processed = string | number | bigint | boolean | symbol | (object & { readonly then?: never });

/** Turns one item into another, or into null to filter it. */
export type ItemProcessor<In, Out, Scope = StepScope> = (
  item: In,
  scope: Scope,
) => Out | null | PromiseLike<Out | null>;

/** Turns a chunk's items into as many results, in the same order, with null for each item to filter. */
export type ChunkProcessor<In, Out, Scope = StepScope> = (
  items: readonly In[],
  scope: Scope,
) => Awaitable<readonly (Out | null)[]>;

/** The items that one record has become. They are written together or skipped together, and count as one. */
export class Several {
  readonly items: readonly unknown[];

  constructor(items: readonly unknown[]) {
    this.items = items;
  }
}

/** The items that `values` stand for, with each {@link Several} spread out. */
export function spread(values: readonly unknown[]): unknown[] {
  // A loop, since V8's flatMap takes several times as long.
  const items: unknown[] = [];
  for (const value of values) {
    if (value instanceof Several) for (const item of value.items) items.push(item);
    else items.push(value);
  }
  return items;
}

/** One record's results as one value: null if all were filtered. */
export function gather(results: readonly unknown[]): Several | null {
  const kept = spread(results).filter((result) => defined(result) !== null);
  return kept.length > 0 ? new Several(kept) : null;
}

export function defined(result: unknown): unknown {
  if (result !== undefined) return result;
  throw new JobDefinitionError("A processor returned undefined. Return the item, or null to filter it out.");
}

type AnyProcessor = ItemProcessor<unknown, unknown>;

/** `first`, then `second` on what it did not filter. */
export function chain(first: AnyProcessor, second: AnyProcessor): AnyProcessor {
  const next: AnyProcessor = (result, scope) => (defined(result) === null ? null : second(result, scope));
  const later = (promise: PromiseLike<unknown>, scope: StepScope): unknown => promise.then((each) => next(each, scope));
  // Not `after`, which would need a closure for each item.
  return (item, scope) => {
    const result = first(item, scope);
    return isPromiseLike(result) ? later(result, scope) : next(result, scope);
  };
}

/** A processor that turns one item into several. */
export function expanding(expand: (item: unknown, scope: StepScope) => Awaitable<readonly unknown[]>): AnyProcessor {
  return (item, scope) =>
    after(expand(item, scope), (items) => {
      if (Array.isArray(items)) return gather(items);
      throw new JobDefinitionError("flatMap must return an array. An empty one filters the item out.");
    });
}

/** Applies a processor to each of several items in turn. */
export function eachOfSeveral(process: AnyProcessor): AnyProcessor {
  const from = (items: readonly unknown[], results: unknown[], scope: StepScope): Awaitable<Several | null> => {
    while (results.length < items.length) {
      const result = process(items[results.length], scope);
      if (isPromiseLike(result)) {
        return result.then((value) => {
          results.push(value);
          return from(items, results, scope);
        });
      }
      results.push(result);
    }
    return gather(results);
  };
  return (value, scope) => {
    const results: unknown[] = [];
    const ofPart = withPlaces(scope, () => partOf(placeOf(scope, value), results.length));
    return from(spread([value]), results, ofPart);
  };
}

/** A processor that hands on a schema's output, and fails or filters what the schema refuses. */
export function validating(schema: StandardSchemaV1, onInvalid: "fail" | "filter"): AnyProcessor {
  const judge = (result: StandardSchemaV1.Result<unknown>): unknown => {
    if (!result.issues) return result.value;
    if (onInvalid === "filter") return null;
    throw new ValidationError(describeIssues(result.issues));
  };
  return (item) => after(schema["~standard"].validate(item), judge);
}
