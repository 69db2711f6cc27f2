import { JobDefinitionError } from "../../errors/errors.ts";
import { copyRecord, isOfForm, type Origins, type RecordForm } from "../../item/raw-records.ts";
import { inColumn, show } from "../../values/bad-value.ts";
import { ByteList } from "../../values/byte-list.ts";
import type { Put } from "../../values/put-bytes.ts";
import { wellFormed } from "../../values/utf8-builder.ts";
import { cellEncoder } from "../csv/row-encoder.ts";
import { RowSplitter } from "../csv/row-splitter.ts";
import { cellText } from "../fields/value-text.ts";

/** How rows of one form are copied. */
interface Copying {
  readonly form: RecordForm;
  /** The form of the rows before anything is appended, and how many cells its header has. */
  readonly left: RecordForm;
  readonly width: number;
  readonly dialect: Dialect;
}

/** Copies rows of CSV as they stood, each followed by more cells. Those are spelt as `csvWriter` spells them. */
export class AppendedRows {
  readonly #names: readonly string[];
  #last: Copying | undefined;

  constructor(names: readonly string[]) {
    this.#names = names;
  }

  /** The form of the rows that are made of those of `left`. */
  formAfter<Form extends RecordForm>(left: Form): Form {
    const dialect = new Dialect(left);
    const taken = dialect.titlesOf(left.header).find((title) => this.#names.includes(title.trim()));
    if (taken !== undefined) throw this.clash(taken);
    return { ...left, header: left.header + dialect.tail(this.#names) };
  }

  clash(name: string): JobDefinitionError {
    return new JobDefinitionError(
      `The left input has ${show(name)} already. Append it under another name, as in { amount: "paid" }.`,
    );
  }

  /** Adds the row at `index` of `lefts`, and the appended values of its `item`. False if that would not be of `form`. */
  copy(
    lefts: Origins,
    index: number,
    item: Readonly<Record<string, unknown>>,
    form: RecordForm,
    out: ByteList,
  ): boolean {
    const copying = this.#last?.form === form ? this.#last : (this.#last = this.#copyingOf(form));
    if (!copying) return false;
    const { left, width, dialect } = copying;
    if (!copyRecord(lefts, index, left, out)) {
      const origin = lefts(index);
      if (origin?.raw === undefined || !isOfForm(origin, left)) return false;
      out.pushText(dialect.fitted(origin.raw, width));
    }
    for (const name of this.#names) dialect.addCell(name, item[name], out);
    return true;
  }

  #copyingOf(form: RecordForm): Copying | undefined {
    const dialect = new Dialect(form);
    const tail = dialect.tail(this.#names);
    if (!form.header?.endsWith(tail)) return undefined;
    const header = form.header.slice(0, -tail.length);
    return { form, left: { ...form, header, isEven: true }, width: dialect.titlesOf(header).length, dialect };
  }
}

/** Splits and writes the cells of one form's rows. */
class Dialect {
  readonly #separator: string;
  readonly #nullAs: string | undefined;
  readonly #splitter: RowSplitter;
  readonly #put: Put<unknown>;

  constructor({ separator = "", dialect }: RecordForm) {
    if (!dialect || (dialect.quote ?? '"') !== '"' || dialect.escape || Buffer.byteLength(separator) !== 1)
      throw unfit();
    const { nullAs } = dialect;
    this.#separator = separator;
    this.#nullAs = nullAs;
    this.#splitter = new RowSplitter(separator, {}, "\n");
    this.#put = cellEncoder({ separator, lineEnd: "", quoteAll: false, verbatim: true, nullAs }, nullAs !== undefined);
  }

  titlesOf(header = ""): string[] {
    // A header has an empty line for each of `skipLines`.
    const row = header.replace(/^\n+/, "");
    const titles = this.#cellsOf(row);
    const hasSeveralRows = this.#splitter.end <= row.length || row.replace(/"[^"]*"/g, "").includes("\r");
    if (row === "" || hasSeveralRows) throw unfit();
    return titles;
  }

  /** What follows a header for more titles. */
  tail(titles: readonly string[]): string {
    const out = new ByteList(64);
    for (const title of titles) this.addCell(title, title, out);
    return out.content().toString();
  }

  /** The row with just `width` cells, so that the next is under its title. A reader allows only empty cells beyond them. */
  fitted(row: string, width: number): string {
    const separator = this.#separator;
    const missing = width - this.#cellsOf(row).length;
    if (missing >= 0) return row + (separator + (this.#nullAs ?? "")).repeat(missing);
    return row.split(separator).slice(0, missing).join(separator);
  }

  addCell(name: string, value: unknown, out: ByteList): void {
    out.push(this.#separator.charCodeAt(0));
    try {
      let end = this.#put(out.bytes, out.length, value);
      if (end < 0) wellFormed(cellText(value, false));
      if (end > out.bytes.length) {
        out.reserve(end - out.length);
        end = this.#put(out.bytes, out.length, value);
      }
      out.length = end;
    } catch (error) {
      throw inColumn(name, error);
    }
  }

  #cellsOf(row: string): string[] {
    this.#splitter.split(`${row}\n`, 0);
    return this.#splitter.row();
  }
}

function unfit(): JobDefinitionError {
  return new JobDefinitionError(
    "verbatim() can append only to CSV with one row of titles, a separator of one ASCII character, double quotes and " +
      "no `escape`. For any other input, use a writer of items.",
  );
}
