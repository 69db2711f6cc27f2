import { SaxesParser } from "saxes";
import type { Origin } from "../../errors/errors.ts";
import { show } from "../../values/bad-value.ts";
import { listTitles } from "../fields/bindings.ts";
import { malformedFile } from "../input/input-errors.ts";
import { MAX_DEPTH, nestedTooDeep, type Found, type NestedParser, type NestedState } from "../input/nested-format.ts";
import { localName, NamespaceScope, type Attributes } from "./namespace-scope.ts";
import { RecordBuilder } from "./record-builder.ts";
import { SizeLimit } from "./size-limit.ts";
import type { XmlElement, XmlPlace, XmlReaderOptions } from "./xml.ts";

/** An open element that is not inside a record. */
interface Ancestor {
  readonly name: string;
  readonly scope: NamespaceScope;
  readonly place: XmlPlace;
}

/** The faults after which the parser still knows where the record ends, by saxes's words for them. */
const LOCAL_FAULTS: readonly (readonly [RegExp, string])[] = [
  [/^undefined entity/, "It uses an entity other than &amp; &lt; &gt; &quot; and &apos;, and none is ever expanded."],
  [/^disallowed character\.|^malformed character entity/, "It has a character that XML does not allow."],
  [/^duplicate attribute/, "An element has the same attribute twice."],
];

/** A record with more local faults than this is taken for a damaged file. */
const MAX_FAULTS = 10_000;

const BARE_AMPERSAND = 'An "&" in text must be written "&amp;".';

/** Finds each `element` of a document. saxes reads no DTD, so nothing is expanded and nothing is fetched. */
export function elementParser(
  source: string,
  resumed: NestedState<XmlPlace>,
  options: XmlReaderOptions,
): NestedParser<XmlElement, XmlPlace> {
  const { maxDepth = MAX_DEPTH } = options;
  const path = options.element.split("/");
  const sax = new SaxesParser();
  const builder = new RecordBuilder(options);
  const top: Ancestor = { name: "", scope: new NamespaceScope(), place: { ...resumed.place, inside: "", begun: true } };
  const ancestors: Ancestor[] = [];
  const parent = (): Ancestor => ancestors.at(-1) ?? top;
  const origin = (line: number): Origin => ({ source, line });
  /** The start tags that are fed to saxes to resume inside the document. They are no part of the file. */
  const lead = resumed.place.begun ? resumed.place.inside || "<ended/>" : "";
  /** Bounds a record's size. Its mark is just after the last tag outside a record. */
  const limit = new SizeLimit(options.maxRecordSize, () => origin(Math.max(openLine, markLine)));
  const mark = (): number => lead.length + limit.mark;
  let found: Found<XmlElement, XmlPlace>[] = [];
  let depth = 0;
  let faults = 0;
  let hasRecords = resumed.place.begun;
  /** Some names that were seen before any record, for a message. */
  const names = new Set<string>();
  /** The text since the last tag outside a record: its earlier pieces, and the one in hand with its position. */
  let [earlier, piece, pieceStart] = ["", "", lead.length];
  /** The line at the mark, and the position and line just after the last tag of all. */
  let [markLine, tagEnd, tagLine] = [resumed.line, 0, resumed.line];
  /** Where the start tag of the record in hand ends. */
  let [openEnd, openLine] = [0, 0];

  sax.on("opentag", ({ name, attributes, isSelfClosing }) => isSelfClosing || enter(name, attributes));
  sax.write(lead);
  sax.line = resumed.line;
  // Most tags have no attributes, and looking through saxes's empty dictionary for them is slow.
  let hasAttributes = false;
  sax.on("attribute", () => (hasAttributes = true));
  sax.on("opentag", ({ name, attributes }) => {
    open(name, hasAttributes ? attributes : undefined);
    hasAttributes = false;
  });
  sax.on("closetag", close);
  sax.on("text", (text) => builder.text(text));
  sax.on("cdata", (text) => builder.text(text));
  sax.on("error", ({ message }) => fault(message.replace(/^\d+:\d+: /, "")));

  function open(name: string, attributes: Attributes | undefined): void {
    passTag();
    if (++depth > maxDepth) throw nestedTooDeep(origin(sax.line), maxDepth);
    const outer = builder.scope;
    if (outer) return builder.open(name, attributes, outer.inside(attributes));
    const scope = parent().scope.inside(attributes);
    if (isRecord(name, scope)) {
      [openEnd, openLine] = [tagEnd, tagLine];
      return builder.open(name, attributes, scope);
    }
    if (!hasRecords && names.size <= 30) names.add(name);
    enter(name, attributes);
    moveMark();
  }

  function enter(name: string, attributes: Attributes | undefined): void {
    const { scope: outer, place } = parent();
    const scope = outer.inside(attributes);
    const inside = `${place.inside}<${name}${scope === outer ? "" : scope.declarations()}>`;
    depth = ancestors.push({ name, scope, place: { ...place, inside } });
  }

  function close(): void {
    passTag();
    depth--;
    if (!builder.scope) {
      ancestors.pop();
      return moveMark();
    }
    const item = builder.close();
    if (!item) return;
    const end = tagEnd;
    const text = sinceMark(end);
    // No "<" can stand inside a tag, so the last one before its end is its start.
    const tagLength = openEnd - mark();
    const start = text.lastIndexOf("<", tagLength - 1);
    const breaks = openLine > markLine ? text.slice(start, tagLength).match(/\r\n?|\n/g) : undefined;
    const line = openLine - (breaks?.length ?? 0);
    const { place } = parent();
    moveMark();
    found.push({ item, raw: text.slice(start), line, end: end - lead.length, endLine: sax.line, place });
    hasRecords = true;
  }

  function fault(reason: string): void {
    const local = LOCAL_FAULTS.find(([pattern]) => pattern.test(reason))?.[1];
    if (local && builder.scope && ++faults <= MAX_FAULTS) {
      return builder.refuse(`The record is not well formed. ${local}`);
    }
    // saxes closes an element before it looks at the name in the end tag.
    if (reason.startsWith("unexpected close") && found.at(-1)?.end === sax.position - lead.length) {
      found.pop();
    }
    // After a bare "&" it looks for a ";" however far that is, so the fault lies just after the last tag.
    const sinceTag = sinceMark(sax.position).slice(tagEnd - mark());
    const isAmpersand = /^[^<]*(?:<[^!?][^<]*)?&(?![#\w]+;)/.test(sinceTag.slice(0, 2000));
    const isCut = reason.startsWith("unclosed tag");
    const advice = isAmpersand ? BARE_AMPERSAND : (local ?? (isCut ? "The file may be cut short." : ""));
    const message = `this is not well-formed XML (${reason.replace(/\.$/, "")}). ${advice}`;
    throw malformedFile(origin(isAmpersand ? tagLine : sax.line), message.trimEnd());
  }

  function isRecord(name: string, scope: NamespaceScope): boolean {
    return path.every((step, index) => {
      const up = path.length - 1 - index;
      const element = up === 0 ? { name, scope } : ancestors.at(-up);
      if (!element || localName(element.name) !== localName(step)) return false;
      const prefix = step.slice(0, Math.max(step.indexOf(":"), 0));
      const uri = options.namespaces?.[prefix];
      if (uri === undefined) return prefix === "" || step === element.name;
      return element.scope.resolve(element.name, true).uri === uri;
    });
  }

  function passTag(): void {
    tagEnd = sax.position;
    tagLine = sax.line;
  }

  function moveMark(): void {
    limit.moveTo(tagEnd - lead.length);
    faults = 0;
    markLine = tagLine;
    earlier = "";
  }

  function sinceMark(end: number): string {
    return earlier + piece.slice(Math.max(mark() - pieceStart, 0), end - pieceStart);
  }

  return {
    get line() {
      return sax.line;
    },

    push(text, into) {
      [found, piece] = [into, text];
      sax.write(text);
      const end = pieceStart + text.length;
      limit.afterPiece(text, end - lead.length);
      earlier = sinceMark(end);
      [piece, pieceStart] = ["", end];
    },

    end() {
      sax.close();
      const { element, allowNoRecords } = options;
      const parents = path.slice(0, -1).map(localName);
      const isBare = [...names].slice(1).every((name) => parents.includes(localName(name)));
      if (hasRecords || allowNoRecords || isBare) return top.place;
      throw malformedFile(
        { source },
        `there is no element ${show(element)}. There are ${listTitles([...names])}. ` +
          "Check `element` and `namespaces` or, if this is an empty input, set `allowNoRecords: true`.",
      );
    },
  };
}
