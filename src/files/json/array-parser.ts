import type { BatchError } from "../../errors/errors.ts";
import type { Origin } from "../../errors/origin.ts";
import { BadValue, show } from "../../values/bad-value.ts";
import { parseJson } from "../../values/exact-json.ts";
import { listTitles } from "../fields/bindings.ts";
import { malformedFile, MAX_RECORD_SIZE, recordTooLarge } from "../input/input-errors.ts";
import { MAX_DEPTH, nestedTooDeep, type Found, type NestedParser, type NestedState } from "../input/nested-format.ts";
import type { JsonLinesReaderOptions } from "./json.ts";
import { ValueScanner } from "./value-scanner.ts";

/** Where a restart goes on: before the document, at the array's next item, after the array, or after the document. */
export type ArrayPlace = "start" | "item" | "after" | "end";

/** What is due next: the array or an object around it, a key or the value of another, an item, or what follows one. */
type Due = "container" | "key" | "other" | "item" | "separator";

/** Finds the items of the array at `path`. Values beside that path are passed over, whatever their size. */
export class ArrayParser implements NestedParser<unknown, ArrayPlace> {
  readonly #source: string;
  readonly #path: readonly string[];
  readonly #scanner: ValueScanner;
  readonly #maxSize: number;
  readonly #maxDepth: number;
  readonly #numbersAsText: boolean;
  #due: Due;
  /** How many objects around the array are open. */
  #level: number;
  #hasArray: boolean;
  /** Some keys of the innermost open object, for a message. */
  #keys: string[] = [];
  /** The start of a key or value that runs on from earlier pieces, and its line. */
  #begun: string | undefined;
  #startLine = 0;
  #offset = 0;

  constructor(
    source: string,
    path: readonly string[],
    start: NestedState<ArrayPlace>,
    options: JsonLinesReaderOptions,
  ) {
    this.#source = source;
    this.#path = path;
    this.#maxSize = options.maxRecordSize ?? MAX_RECORD_SIZE;
    this.#maxDepth = options.maxDepth ?? MAX_DEPTH;
    this.#numbersAsText = options.numbersAsText ?? false;
    this.#scanner = new ValueScanner(start.line, this.#maxDepth);
    this.#due = start.place === "start" ? "container" : start.place === "item" ? "item" : "separator";
    this.#level = start.place === "start" || start.place === "end" ? 0 : path.length;
    this.#hasArray = start.place !== "start";
  }

  get line(): number {
    return this.#scanner.line;
  }

  push(text: string, found: Found<unknown, ArrayPlace>[]): void {
    for (let at = 0; at < text.length; at++) {
      if (this.#begun === undefined) {
        at = this.#scanner.skipSpace(text, at);
        if (at === text.length) break;
        this.#startLine = this.line;
      }
      if (this.#due === "container") this.#open(text.charAt(at));
      else if (this.#due === "separator") this.#afterMember(text.charAt(at));
      else at = this.#scan(text, at, found);
    }
    this.#offset += text.length;
  }

  end(): ArrayPlace {
    if (this.#due === "separator" && this.#level === 0) return "end";
    if (this.#due === "container" && this.#level === 0) throw this.#malformed("the file is empty. No records is `[]`.");
    if (this.#begun === undefined) this.#startLine = this.line;
    throw this.#malformed("the JSON that starts here never ends. The file is cut short, or lacks a bracket or quote.");
  }

  /** Takes the key or value at `start`, and returns the index of the last character that it used. */
  #scan(text: string, start: number, found: Found<unknown, ArrayPlace>[]): number {
    const end = this.#scanner.scan(text, start);
    if (this.#scanner.fault) throw this.#lost();
    const raw = this.#due === "other" ? "" : (this.#begun ?? "") + text.slice(start, end < 0 ? undefined : end);
    if (raw.length > this.#maxSize) {
      throw recordTooLarge(this.#origin(), this.#maxSize, "It may lack a closing bracket or quote. ");
    }
    this.#begun = end < 0 ? raw : undefined;
    if (end < 0) return text.length;
    const next = text.charAt(end);
    if (this.#due === "item") this.#item(raw.trimEnd(), next, this.#offset + end + 1, found);
    else if (this.#due === "key" && raw !== "") this.#key(raw, next);
    else this.#afterMember(next);
    return end;
  }

  #item(raw: string, next: string, end: number, found: Found<unknown, ArrayPlace>[]): void {
    if (next !== "," && next !== "]") throw this.#unexpected(next, '"," or "]"');
    if (next === "]") this.#due = "separator";
    if (next === "]" && raw === "") return;
    let item;
    try {
      item = parseJson(raw, this.#numbersAsText);
    } catch (error) {
      if (!(error instanceof BadValue)) throw error;
      item = error;
    }
    found.push({ item, raw, line: this.#startLine, end, endLine: this.line, place: next === "]" ? "after" : "item" });
  }

  #open(bracket: string): void {
    const isArray = this.#level === this.#path.length;
    if (bracket !== (isArray ? "[" : "{")) {
      const what = this.#level === 0 ? "the file" : show(this.#path.slice(0, this.#level).join("."));
      const advice =
        bracket === "{"
          ? "Set `at` to the key of the array inside it. For one object on each line, use jsonLinesReader."
          : this.#level > 0 || bracket === "["
            ? "Check `at`."
            : "JSON has no comments or other text around it.";
      throw this.#malformed(
        `${what} starts with ${show(bracket)}, so it is no ${isArray ? "array" : "object"}. ${advice}`,
      );
    }
    if (isArray) [this.#due, this.#hasArray] = ["item", true];
    else [this.#due, this.#level, this.#keys] = ["key", this.#level + 1, []];
  }

  #key(raw: string, next: string): void {
    let key: unknown;
    try {
      key = JSON.parse(raw);
    } catch {
      // It is refused below.
    }
    if (typeof key !== "string") throw this.#unexpected(raw, "a key in double quotes");
    if (next !== ":") throw this.#unexpected(next, '":"');
    if (this.#keys.length <= 30) this.#keys.push(key);
    this.#due = key === this.#path[this.#level - 1] ? "container" : "other";
    if (this.#due === "container" && this.#hasArray) throw this.#malformed(`the key ${show(key)} is there twice.`);
  }

  #afterMember(next: string): void {
    if (this.#level === 0) {
      throw this.#malformed("more follows the end of the JSON. For one value on each line, use jsonLinesReader.");
    }
    if (next !== "," && next !== "}") throw this.#unexpected(next, '"," or "}"');
    if (next === "}" && !this.#hasArray) {
      const keys = listTitles(this.#keys) || "none";
      throw this.#malformed(
        `the object has no key ${show(this.#path[this.#level - 1] ?? "")}. It has ${keys}. Check \`at\`.`,
      );
    }
    if (next === "}") this.#level--;
    this.#due = next === "}" ? "separator" : "key";
  }

  #lost(): BatchError {
    const { fault } = this.#scanner;
    if (fault === "depth") return nestedTooDeep(this.#origin(), this.#maxDepth);
    if (fault === "bracket") return this.#malformed("the brackets of the value that starts here do not match.");
    return this.#malformed("a string is not closed on its line. A line break inside one is written \\n.", this.line);
  }

  #unexpected(text: string, wanted: string): BatchError {
    return this.#malformed(`this is not valid JSON: ${show(text)} stands where ${wanted} should.`, this.line);
  }

  #malformed(reason: string, line?: number): BatchError {
    return malformedFile(this.#origin(line), reason);
  }

  #origin(line = this.#startLine || this.line): Origin {
    return { source: this.#source, line };
  }
}
