import type { PoolClient } from "pg";
import { sql, type Sql } from "../../domain/sql.ts";
import type { Statement } from "../driver.ts";

/**
 * A query of what a type is made of, with domains looked through: the `base` type and its `modifier`, and the `depth` of
 * arrays around it. An array of arrays can be declared only by way of a domain.
 */
export function baseOf(type: Sql, modifier: Sql): Sql {
  return sql`
    with recursive chain (base, modifier, depth, step) as (
      select ${type}, ${modifier}, 0, 0
      union all
      select case t.typtype when 'd' then t.typbasetype else t.typelem end, greatest(modifier, t.typtypmod),
        depth + (t.typtype <> 'd')::int, step + 1
      from chain join pg_type t on t.oid = base where t.typtype = 'd' or t.typinput = 'array_in'::regproc)
    select base, modifier, depth from chain order by step desc limit 1`;
}

/** Every type that is not built in has this id or a higher one. */
export const FIRST_USER_TYPE = 16_384;

/** For each type that a user has made: the type of its elements, or null if it is no array that commas divide. */
export type ElementTypes = Map<number, number | null>;

const known = new WeakMap<PoolClient, ElementTypes>();

/** What a client has learnt so far. A type may be made at any time, so each is looked up when a result first has it. */
export function elementTypesOf(client: PoolClient): ElementTypes {
  let types = known.get(client);
  if (!types) known.set(client, (types = new Map()));
  return types;
}

/** The query of the `type` and `element` of each entry. */
export function lookUpElements(types: readonly number[]): Statement {
  const query = sql`
    select type, (select oid from pg_type where oid = base and depth = 1 and typdelim = ',') as element
    from unnest($1::oid[]) type, lateral (${baseOf(sql`type`, sql`-1`)}) made`;
  return { text: query.render(String), values: [`{${types.join()}}`] };
}
