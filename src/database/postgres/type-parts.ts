import { sql, type Row, type Sql } from "../../domain/sql.ts";
import type { TypeParts } from "../../domain/transaction.ts";

/** A query of all that some types, given by their ids, are made of, in order. Only from version 14 does `pg_range` name a multirange. */
export function partsQuery(types: readonly number[]): Sql {
  return sql`
    with recursive edges (parent, form, place, child) as (
      select null::oid, null::text, 0, unnest(${types}::oid[])
      union
      select t.oid, part.* from edges join pg_type t on t.oid = edges.child, lateral (
        select 'domain', 0, t.typbasetype where t.typtype = 'd'
        union all select 'array', 0, t.typelem where t.typinput = 'array_in'::regproc
        union all select 'range', 0, rngsubtype from pg_range where rngtypid = t.oid
        union all select 'multirange', 0, rngtypid from pg_range r where to_jsonb(r) ->> 'rngmultitypid' = t.oid::text
        union all select 'composite', attnum, atttypid from pg_attribute
          where attrelid = t.typrelid and attnum > 0 and not attisdropped) part)
    select format_type(parent, null) as parent, form, format_type(child, null) as child
    from edges where parent is not null order by place`;
}

/** What a type is made of, by the rows of {@link partsQuery}, with domains looked through. */
export function partsOf(type: string, edges: readonly Row[]): TypeParts | undefined {
  const parts = described(type, edges);
  return typeof parts === "string" ? undefined : parts;
}

function described(type: string, edges: readonly Row[]): TypeParts | string {
  const own = edges.filter(({ parent }) => parent === type);
  const of = own.map(({ child }) => described(String(child), edges));
  const form = own[0]?.form as TypeParts["form"] | "domain" | undefined;
  return form === undefined || form === "domain" ? (of[0] ?? type) : { form, of };
}
