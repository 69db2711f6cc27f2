import { textOf, type Reject } from "../../domain/reject.ts";
import type { StepScope } from "../../domain/scope.ts";
import { BatchError } from "../../errors/errors.ts";
import { parseSpellingLine } from "../../files/csv/spelling-line.ts";
import { InputFile } from "../../files/input/input-file.ts";
import { TextInput } from "../../files/lines/text-input.ts";
import { closeOnError } from "../../runtime/awaitable.ts";
import { recordOf } from "./reject-export.ts";

// An export has no ids, so that any reader and any spreadsheet takes it. Its records go by their order and their sizes.

/** How much of an export a reject takes: lines, or bytes for a record that is no text. */
export function sizeOf(reject: Reject): number {
  return reject.spelling?.hex ? recordOf(reject).replace(/\s/g, "").length / 2 : recordOf(reject).split("\n").length;
}

/** Whether two texts differ in no more than their line ends. */
export function isSameText(one: string, other: string): boolean {
  return one.replaceAll("\r", "") === other.replaceAll("\r", "");
}

export function misfit(path: string, why: string): BatchError {
  return new BatchError(
    "INVALID_USAGE",
    `${path} does not fit the rejects: ${why}. Correct a file from "rejects --export", with the same --step and --source, ` +
      "and keep its header, its lines and their order.",
  );
}

/** An export of rejects that a person has corrected, open below its header. */
export class CorrectedFile {
  readonly #file: InputFile;
  /** Undefined for records that are bytes. */
  readonly #text: TextInput | undefined;

  /** `first` is a reject that has the layout of all. */
  static async open(path: string, first: Reject, scope: StepScope): Promise<CorrectedFile> {
    return closeOnError(await InputFile.open(path, scope), async (file) => {
      const text = first.spelling?.hex
        ? undefined
        : await TextInput.open(file, undefined, { encoding: first.encoding || undefined });
      const opened = new CorrectedFile(file, text);
      // A spreadsheet quotes as it likes, and fills an empty line with separators.
      const plain = (line = ""): string => line.replace(/["\r]|[,;\t|\r]+$/g, "");
      for (const expected of first.header?.split("\n") ?? []) {
        await opened.#skipSpelling();
        if (plain(await opened.#line()) !== plain(expected)) throw misfit(path, "its header is not theirs");
      }
      await opened.#skipSpelling();
      return opened;
    });
  }

  private constructor(file: InputFile, text: TextInput | undefined) {
    this.#file = file;
    this.#text = text;
  }

  /** The text that stands in the place of the next reject, which is that reject's own if it has not been changed. */
  async take(reject: Reject): Promise<string> {
    const [size, exported] = [sizeOf(reject), recordOf(reject)];
    if (!this.#text) {
      await this.#file.fillTo(size);
      const hex = this.#file.pending.toString("hex", 0, size).toUpperCase();
      this.#file.consume(size);
      return hex === exported.replace(/\s/g, "") ? (textOf(reject) ?? "") : hex;
    }
    const lines: string[] = [];
    while (lines.length < size) lines.push((await this.#line()) ?? "");
    const text = lines.join(exported.includes("\r\n") ? "\r\n" : "\n");
    return isSameText(text, exported) ? (textOf(reject) ?? "") : text;
  }

  /** Reads the rest. Its size is `most`, or `least` without the empty lines at its end. */
  async measure(): Promise<{ least: number; most: number }> {
    let [least, most] = [0, 0];
    if (!this.#text) {
      const { offset } = this.#file;
      await this.#file.consumeTo(Infinity);
      least = most = this.#file.offset - offset;
    }
    for (let line; (line = await this.#line()) !== undefined;) {
      most++;
      if (line !== "") least = most;
    }
    return { least, most };
  }

  close(): Promise<void> {
    return this.#file.close();
  }

  async #hasLine(): Promise<boolean> {
    const input = this.#text;
    while (input && input.at === input.text.length && !input.ended) await input.more();
    return input !== undefined && input.at < input.text.length;
  }

  async #line(): Promise<string | undefined> {
    return (await this.#hasLine()) ? this.#text?.takeLine() : undefined;
  }

  async #skipSpelling(): Promise<void> {
    if ((await this.#hasLine()) && parseSpellingLine(this.#text?.peekLine() ?? "")) await this.#line();
  }
}
