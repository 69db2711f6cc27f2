import { JobDefinitionError, messageOf, ValidationError } from "../../errors/errors.ts";
import { inColumn } from "../../values/bad-value.ts";
import type { Hint, IsUntyped } from "../../values/key-types.ts";
import type { DecimalLike } from "../../values/value-kinds.ts";
import { inDeclaredOrder, type Field, type FieldContext, type Fields } from "../fields/field.ts";
import { listTitles } from "../fields/bindings.ts";
import { partsOf, type Output, type OutputFormat } from "../output/output-format.ts";
import { withPrefix, type ControlOptions, type ControlRecord, type RecordTypes } from "./record-layout.ts";
import { Tally, type Sums } from "./totals.ts";

export type Row = Readonly<Record<string, unknown>>;

/** What a writer takes for a field that a reader gives as `Value`. */
type Writable<F> =
  F extends Field<infer Value>
    ? (NonNullable<Value> extends boolean ? boolean : Scalar) | (null extends Value ? null | undefined : never)
    : never;

type Scalar = string | number | bigint | Date | DecimalLike;

type WritableItem<F> = { readonly [Name in keyof F]: Writable<F[Name]> };

/** The items that can be written with these `fields` or `types`. */
export type WrittenItem<F, Types> = Types extends RecordTypes
  ? { [Name in keyof Types]: { readonly type: Name } & WritableItem<Types[Name]["fields"]> }[keyof Types]
  : WritableItem<F>;

/** The `fields` of a writer, each of which must find a value in the items, unless it is optional. */
export type FieldsFor<Item, F> = F & NoInfer<{ readonly [Name in keyof F]: FieldFaults<Item, F>[Name] }>;

// As in `KeyedBy`, one member of a union that fits is enough.
type FieldFaults<Item, F> = Item extends unknown
  ? {
      [Name in keyof F]: Name extends keyof Item
        ? ValueFault<NonNullable<Item[Name]>, F[Name]>
        : true extends IsUntyped<Item> | IsUntyped<F> | MayBeEmpty<F[Name]>
          ? unknown
          : Hint<"The items have no key of this name">;
    }
  : never;

type MayBeEmpty<F> = F extends Field<infer Value> ? (null extends Value ? true : false) : true;

/** Any field takes text, which it checks as it writes. */
type ValueFault<Value, F> =
  F extends Field<number | bigint | null>
    ? [Value] extends [never]
      ? unknown
      : Value extends boolean | Date
        ? Hint<"The items hold no number under this key">
        : unknown
    : unknown;

export function asRow(item: unknown): Row {
  if (typeof item === "object" && item !== null) return item as Row;
  throw new ValidationError(`A record is written from an object, and this item is a ${typeof item}.`);
}

/** A function from an item to the text of each of its fields, or null for no value. */
export function cellPrinter(fields: Fields, context: FieldContext): (row: Row) => (string | null)[] {
  const printers = inDeclaredOrder(fields).map(([name, field]) => ({ name, print: field.printer(context) }));
  return (row) =>
    printers.map(({ name, print }) => {
      try {
        return print(row[name]);
      } catch (error) {
        throw inColumn(name, error);
      }
    });
}

/** Prints each item with the printer of the layout that its `type` names. */
export function byType<Printed>(
  types: RecordTypes,
  printerOf: (fields: Fields) => (row: Row) => Printed,
): (row: Row) => Printed {
  const printers = new Map<unknown, (row: Row) => Printed>(
    Object.entries(types).map(([name, layout]) => [name, printerOf(withPrefix(layout, "type"))]),
  );
  return (row) => {
    const print = printers.get(row.type);
    if (print) return print(row);
    throw new ValidationError(
      `The item's \`type\` is ${JSON.stringify(row.type)}, and \`types\` has ${listTitles(Object.keys(types))}.`,
    );
  };
}

interface ControlledState<State> {
  readonly body: State;
  /** The totals of the header record and of the trailer. Both are absent until the file has an item. */
  readonly header?: Sums;
  readonly trailer?: Sums;
}

/** Puts a header record and a trailer around each file of `body`. `print` gives a record with its line end. */
export function withControlRecords<Item, State>(
  body: OutputFormat<Item, State>,
  { headerRecord, trailer }: ControlOptions<Item>,
  print: (fields: Fields, row: Row) => string,
): OutputFormat<Item, ControlledState<State>> {
  return betweenControlRecords(body, headerRecord, trailer, (record, row) => print(withPrefix(record), row));
}

/** The same for any kind of record. A header that holds totals is known only at the end, so the rest is then spooled. */
export function betweenControlRecords<Item, State, Control extends ControlRecord<Item>>(
  body: OutputFormat<Item, State>,
  headerRecord: Control | undefined,
  trailer: Control | undefined,
  print: (record: Control, row: Row) => Output,
): OutputFormat<Item, ControlledState<State>> {
  const text = (record: Control | undefined, sums: Sums | undefined): Output => {
    try {
      return record ? print(record, { ...record.values, ...new Tally(record.totals, sums).sums() }) : "";
    } catch (cause) {
      throw new JobDefinitionError(`The "${record?.prefix}" record cannot be written. ${messageOf(cause)}`, { cause });
    }
  };
  const added = (record: ControlRecord<Item> | undefined, sums: Sums | undefined, items: readonly Item[]): Sums => {
    const tally = new Tally(record?.totals, sums);
    if (record?.totals) for (const item of items) tally.add(item);
    return tally.sums();
  };
  // A field that has no value is reported now, and not after the last item.
  const [fixedHeader] = [text(headerRecord, undefined), text(trailer, undefined)];
  const opening = (state: ControlledState<State>): Output => (state.header || headerRecord?.totals ? "" : fixedHeader);
  return {
    layout: body.layout,
    start: (previous) => ({ body: body.start(previous?.body) }),
    encode(items, state) {
      const encoded = body.encode(items, state.body);
      return {
        output: [...partsOf(opening(state)), ...partsOf(encoded.output)],
        state: {
          body: encoded.state,
          header: added(headerRecord, state.header, items),
          trailer: added(trailer, state.trailer, items),
        },
      };
    },
    end: (state) => [opening(state), body.end(state.body), text(trailer, state.trailer)].flatMap(partsOf),
    report: (state, scope) => body.report?.(state.body, scope),
    ...(headerRecord?.totals && {
      async *convert(spool, state) {
        yield text(headerRecord, state.header);
        yield* spool;
      },
    }),
  };
}
