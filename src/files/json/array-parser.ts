import type { BatchError } from "../../errors/errors.ts";
import { BadValue, show } from "../../values/bad-value.ts";
import { parseJsonRecord } from "../../values/exact-json.ts";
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
export function arrayParser(
  source: string,
  path: readonly string[],
  start: NestedState<ArrayPlace>,
  options: JsonLinesReaderOptions,
): NestedParser<unknown, ArrayPlace> {
  const { maxRecordSize = MAX_RECORD_SIZE, maxDepth = MAX_DEPTH } = options;
  const scanner = new ValueScanner(start.line, maxDepth);
  let due: Due = start.place === "start" ? "container" : start.place === "item" ? "item" : "separator";
  /** How many objects around the array are open. */
  let level = start.place === "start" || start.place === "end" ? 0 : path.length;
  let hasArray = start.place !== "start";
  /** Some keys of the innermost open object, for a message. */
  let keys: string[] = [];
  /** The start of a key or value that runs on from earlier pieces, and its line. */
  let begun: string | undefined;
  let startLine = 0;
  let offset = 0;

  /** Takes the key or value at `at`, and returns the index of the last character that it used. */
  function scan(text: string, at: number, found: Found<unknown, ArrayPlace>[]): number {
    const end = scanner.scan(text, at);
    if (scanner.fault) throw lost();
    const raw = due === "other" ? "" : (begun ?? "") + text.slice(at, end < 0 ? undefined : end);
    if (raw.length > maxRecordSize) {
      throw recordTooLarge({ source, line: startLine }, maxRecordSize, "It may lack a closing bracket or quote. ");
    }
    begun = end < 0 ? raw : undefined;
    if (end < 0) return text.length;
    const next = text.charAt(end);
    if (due === "item") takeItem(raw.trimEnd(), next, offset + end + 1, found);
    else if (due === "key" && raw !== "") takeKey(raw, next);
    else afterMember(next);
    return end;
  }

  function takeItem(raw: string, next: string, end: number, found: Found<unknown, ArrayPlace>[]): void {
    if (next !== "," && next !== "]") throw unexpected(next, '"," or "]"');
    if (next === "]") due = "separator";
    if (next === "]" && raw === "") return;
    let item;
    try {
      item = parseJsonRecord(raw, options);
    } catch (error) {
      if (!(error instanceof BadValue)) throw error;
      item = error;
    }
    found.push({ item, raw, line: startLine, end, endLine: scanner.line, place: next === "]" ? "after" : "item" });
  }

  function open(bracket: string): void {
    const isArray = level === path.length;
    if (bracket !== (isArray ? "[" : "{")) {
      const what = level === 0 ? "the file" : show(path.slice(0, level).join("."));
      const advice =
        bracket === "{"
          ? "Set `at` to the key of the array inside it. For one object on each line, use jsonLinesReader."
          : level > 0 || bracket === "["
            ? "Check `at`."
            : "JSON has no comments or other text around it.";
      throw malformed(`${what} starts with ${show(bracket)}, so it is no ${isArray ? "array" : "object"}. ${advice}`);
    }
    if (isArray) [due, hasArray] = ["item", true];
    else [due, level, keys] = ["key", level + 1, []];
  }

  function takeKey(raw: string, next: string): void {
    let key: unknown;
    try {
      key = JSON.parse(raw);
    } catch {
      // It is refused below.
    }
    if (typeof key !== "string") throw unexpected(raw, "a key in double quotes");
    if (next !== ":") throw unexpected(next, '":"');
    if (keys.length <= 30) keys.push(key);
    due = key === path[level - 1] ? "container" : "other";
    if (due === "container" && hasArray) throw malformed(`the key ${show(key)} is there twice.`);
  }

  function afterMember(next: string): void {
    if (level === 0) {
      throw malformed("more follows the end of the JSON. For one value on each line, use jsonLinesReader.");
    }
    if (next !== "," && next !== "}") throw unexpected(next, '"," or "}"');
    if (next === "}" && !hasArray) {
      const known = listTitles(keys) || "none";
      throw malformed(`the object has no key ${show(path[level - 1] ?? "")}. It has ${known}. Check \`at\`.`);
    }
    if (next === "}") level--;
    due = next === "}" ? "separator" : "key";
  }

  function lost(): BatchError {
    const { fault } = scanner;
    if (fault === "depth") return nestedTooDeep({ source, line: startLine }, maxDepth);
    if (fault === "bracket") return malformed("the brackets of the value that starts here do not match.");
    return malformed("a string is not closed on its line. A line break inside one is written \\n.", scanner.line);
  }

  function unexpected(text: string, wanted: string): BatchError {
    return malformed(`this is not valid JSON: ${show(text)} stands where ${wanted} should.`, scanner.line);
  }

  function malformed(reason: string, line = startLine || scanner.line): BatchError {
    return malformedFile({ source, line }, reason);
  }

  return {
    get line() {
      return scanner.line;
    },

    push(text, found) {
      for (let at = 0; at < text.length; at++) {
        if (begun === undefined) {
          at = scanner.skipSpace(text, at);
          if (at === text.length) break;
          startLine = scanner.line;
        }
        if (due === "container") open(text.charAt(at));
        else if (due === "separator") afterMember(text.charAt(at));
        else at = scan(text, at, found);
      }
      offset += text.length;
    },

    end() {
      if (due === "separator" && level === 0) return "end";
      if (due === "container" && level === 0) throw malformed("the file is empty. No records is `[]`.");
      if (begun === undefined) startLine = scanner.line;
      throw malformed("the JSON that starts here never ends. The file is cut short, or lacks a bracket or quote.");
    },
  };
}
