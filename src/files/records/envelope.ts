import { JobDefinitionError, messageOf } from "../../errors/errors.ts";
import { decimal, type Decimal } from "../../values/decimal.ts";
import { isPlainObject } from "../../values/value-kinds.ts";
import type { Output, OutputFormat } from "../output/output-format.ts";
import { Tally, type Sums, type Total } from "./totals.ts";

export type Members = Readonly<Record<string, unknown>>;

type Part<Name extends string> = Members | ((totals: Readonly<Record<Name, Decimal>>) => Members);

/** What an XML or JSON document has around its records. */
export interface EnvelopeOptions<Item = never, Name extends string = string> {
  /** Control totals over a file's items, for a `header` or `footer` that is a function. */
  readonly totals?: Readonly<Record<Name, Total<Item>>> | undefined;
  /** What the document has before the records. A key on the way to them holds what stands before them in there. */
  readonly header?: Part<NoInfer<Name>> | undefined;
  /** The same, after the records. */
  readonly footer?: Part<NoInfer<Name>> | undefined;
  /** The number of spaces for each level. By default each record is one line. */
  readonly indent?: number | undefined;
}

/** As in JSON.stringify. */
export const MAX_INDENT = 10;

/** How a format spells the three parts of a document. */
export interface DocumentSyntax<Item> {
  readonly layout: unknown;
  opening(header: Members): string;
  /** `before` comes first. It is the opening, or empty. */
  records(before: string, items: readonly Item[], isFirst: boolean): Output;
  closing(footer: Members, hasRecords: boolean, header: Members): string;
}

interface DocumentState {
  readonly begun: boolean;
  readonly sums?: Sums | undefined;
}

/** A header that holds totals is known only at the end, so the rest is then spooled. */
export function documentFormat<Item>(
  syntax: DocumentSyntax<Item>,
  { totals, header = {}, footer = {}, indent }: EnvelopeOptions<Item>,
): OutputFormat<Item, DocumentState> {
  const isSpooled = totals !== undefined && typeof header === "function";
  const printing = (sums: Sums | undefined, print: (membersOf: (part: Part<string>) => Members) => string): string => {
    const figures = Object.entries(new Tally(totals, sums).sums()).map(([name, sum]) => [name, decimal(sum)] as const);
    try {
      return print((part) => asMembers(typeof part === "function" ? part(Object.fromEntries(figures)) : part, "It"));
    } catch (cause) {
      throw new JobDefinitionError(`The \`header\` or \`footer\` cannot be written. ${messageOf(cause)}`, { cause });
    }
  };
  const opening = (sums?: Sums): string => printing(sums, (membersOf) => syntax.opening(membersOf(header)));
  const closing = ({ begun, sums }: DocumentState): string =>
    printing(sums, (membersOf) => syntax.closing(membersOf(footer), begun, membersOf(header)));
  // A fault in what does not wait for totals is reported now, and not after the last item.
  if (!totals) closing({ begun: false });
  const before = ({ begun }: DocumentState): string => (begun || isSpooled ? "" : opening());
  return {
    layout: totals || indent ? [syntax.layout, Object.keys(totals ?? {}), isSpooled, indent] : syntax.layout,
    start: () => ({ begun: false }),
    encode(items, state) {
      const output = syntax.records(before(state), items, !state.begun);
      if (!totals) return { output, state: { begun: true } };
      const tally = new Tally(totals, state.sums);
      for (const item of items) tally.add(item);
      return { output, state: { begun: true, sums: tally.sums() } };
    },
    end: (state) => before(state) + closing(state),
    ...(isSpooled && {
      async *convert(spool, { sums }) {
        yield opening(sums);
        yield* spool;
      },
    }),
  };
}

/** A header's or footer's own members at each level of `path`, the keys that lead to the records. */
export function levelsOf(members: Members, path: readonly string[]): Members[] {
  const [key, ...rest] = path;
  if (key === undefined) return [members];
  const { [key]: inner = {}, ...own } = members;
  return [own, ...levelsOf(asMembers(inner, `"${key}" leads to the records, so it`), rest)];
}

function asMembers(value: unknown, subject: string): Members {
  if (isPlainObject(value)) return value;
  throw new JobDefinitionError(`${subject} must be a plain object.`);
}
