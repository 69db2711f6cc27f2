import type { StepScope } from "../domain/scope.ts";
import type { ValueKind } from "../domain/transaction.ts";

/** A column is `"typeless"` if it was declared so, and therefore keeps 5 apart from "5". */
export type LooseKind = ValueKind | "typeless";

/** What a reader knows of its items that their values do not show, such as that a string is a decimal. */
export type ItemSource =
  /** `kinds` gives the kind of each key's column. `looseKinds` does so only if columns can hold other kinds too. */
  | {
      readonly store: "table";
      readonly kinds: () => Promise<ReadonlyMap<string, ValueKind>>;
      readonly looseKinds?: () => Promise<ReadonlyMap<string, LooseKind> | undefined>;
    }
  /** A file whose cells have no declared types. `isVerbatim` says that each is just the text that it holds. */
  | { readonly store: "csv"; readonly isVerbatim?: boolean | undefined }
  /** In JSON, bytes are base64. */
  | { readonly store: "query" | "json" | "parquet" };

export function isFromDatabase(store: ItemSource["store"] | undefined): boolean {
  return store === "table" || store === "query";
}

const SOURCE = Symbol("source");

/** The scope in which a step opens its writer, if that is given the reader's items unchanged. */
export function withSource(scope: StepScope, source: ItemSource | undefined): StepScope {
  return source ? Object.assign({ [SOURCE]: source }, scope) : scope;
}

/** Where a writer's items come from. It is unknown behind a processor, which may have made anything of them. */
export function sourceOf(scope: StepScope): ItemSource | undefined {
  return SOURCE in scope ? (scope[SOURCE] as ItemSource) : undefined;
}

/** The kinds of a writer's items' keys, as far as they are known. */
export async function sourceKinds(scope: StepScope): Promise<ReadonlyMap<string, ValueKind>> {
  const source = sourceOf(scope);
  return source?.store === "table" ? source.kinds() : new Map();
}

/** Whether a writer takes null under a key. It is `"for empty text"` where that is stored as null too. */
export type TakesNull = (key: string) => boolean | "for empty text";

const TAKES_NULL = Symbol("takes null");

/** The scope in which a step opens a reader of untyped cells, if only its writer will see them. */
export function withTakesNull(scope: StepScope, takesNull: TakesNull | undefined): StepScope {
  return takesNull ? Object.assign({ [TAKES_NULL]: takesNull }, scope) : scope;
}

export function takesNullOf(scope: StepScope): TakesNull | undefined {
  return TAKES_NULL in scope ? (scope[TAKES_NULL] as TakesNull) : undefined;
}
