import { SaxesParser } from "saxes";
import type { Origin } from "../../errors/errors.ts";
import { BadValue } from "../../values/bad-value.ts";
import { listTitles } from "../fields/bindings.ts";
import { malformedFile } from "../input/input-errors.ts";
import { MAX_DEPTH, nestedTooDeep, type Found, type NestedParser, type NestedState } from "../input/nested-format.ts";
import { isAt, type Tag } from "./element-path.ts";
import { declaredIn, Entities, UNKNOWN_ENTITY, type Declared } from "./entities.ts";
import { InheritedValues } from "./inherited-values.ts";
import { localName, NamespaceScope, type Attributes } from "./namespace-scope.ts";
import { RecordBuilder } from "./record-builder.ts";
import { SizeLimit } from "./size-limit.ts";
import type { XmlElement, XmlPlace, XmlReaderOptions } from "./xml.ts";

/** An open element that is not inside a record. */
interface Ancestor extends Tag {
  readonly place: XmlPlace;
}

/** The faults after which the parser still knows where the record ends, by saxes's words for them. */
const LOCAL_FAULTS: readonly (readonly [RegExp, string])[] = [
  [/^undefined entity/, UNKNOWN_ENTITY],
  [/^disallowed character\.|^malformed character entity/, "It has a character that XML does not allow."],
  [/^duplicate attribute/, "An element has the same attribute twice."],
];

/** A record with more local faults than this is taken for a damaged file. */
const MAX_FAULTS = 10_000;

const BARE_AMPERSAND = 'An "&" in text must be written "&amp;".';

/** Finds each `element` of a document. saxes reads no DTD, so nothing is fetched. */
export function elementParser(
  source: string,
  resumed: NestedState<XmlPlace>,
  options: XmlReaderOptions,
): NestedParser<XmlElement, XmlPlace> {
  const { maxDepth = MAX_DEPTH } = options;
  const elements = [options.element].flat();
  const paths = elements.map((element) => element.split("/"));
  const sax = new SaxesParser();
  const isNamed = typeof options.element !== "string" || options.element.endsWith("*");
  const builder = new RecordBuilder(options, isNamed);
  const inherited = options.inherit && new InheritedValues(options, resumed.place.inherited);
  const { encoding, entities: declared } = resumed.place;
  let top: Ancestor = { name: "", scope: new NamespaceScope(), place: { encoding, inside: "", begun: true } };
  let entities: Entities | undefined;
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

  if (declared) declare(declared);
  sax.on("doctype", (doctype) => declare(declaredIn(doctype)));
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
  sax.on("text", addText);
  sax.on("cdata", addText);
  sax.on("error", ({ message }) => fault(message.replace(/^\d+:\d+: /, "")));

  function declare(texts: Declared): void {
    const own = (entities = new Entities(texts));
    for (const name of Object.keys(texts)) {
      Object.defineProperty(sax.ENTITIES, name, { get: () => own.expand(name, sax.position - mark()) });
      top = { ...top, place: { ...top.place, entities: texts } };
    }
  }

  function addText(text: string): void {
    if (builder.scope) builder.text(text);
    else inherited?.text(text);
  }

  function open(name: string, attributes: Attributes | undefined): void {
    passTag();
    if (++depth > maxDepth) throw nestedTooDeep(origin(sax.line), maxDepth);
    const outer = builder.scope;
    if (outer) return builder.open(name, attributes, outer.inside(attributes));
    const scope = parent().scope.inside(attributes);
    const tag = { name, scope };
    if (paths.some((path) => isAt(path, tag, ancestors, options.namespaces))) {
      [openEnd, openLine] = [tagEnd, tagLine];
      return builder.open(name, attributes, scope);
    }
    if (!hasRecords && names.size <= 30) names.add(name);
    inherited?.open(tag, attributes, ancestors);
    enter(name, attributes);
    if (!inherited?.isGathering) moveMark();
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
      inherited?.close(ancestors.length);
      ancestors.pop();
      return inherited?.isGathering ? undefined : moveMark();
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
    inherited?.addTo(item);
    const place = inherited ? { ...parent().place, inherited: inherited.held } : parent().place;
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

  function passTag(): void {
    tagEnd = sax.position;
    tagLine = sax.line;
  }

  function moveMark(): void {
    limit.moveTo(tagEnd - lead.length);
    faults = 0;
    entities?.startRecord();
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
      try {
        sax.write(text);
      } catch (error) {
        throw error instanceof BadValue ? malformedFile(origin(sax.line), error.message) : error;
      }
      const end = pieceStart + text.length;
      limit.afterPiece(text, end - lead.length);
      earlier = sinceMark(end);
      [piece, pieceStart] = ["", end];
    },

    end() {
      sax.close();
      const parents = paths.flatMap((path) => path.slice(0, -1).map(localName));
      const isBare = [...names].slice(1).every((name) => parents.includes(localName(name)));
      if (hasRecords || options.allowNoRecords || isBare) return top.place;
      throw malformedFile(
        { source },
        `there is no element ${listTitles(elements)}. There are ${listTitles([...names])}. ` +
          "Check `element` and `namespaces` or, if this is an empty input, set `allowNoRecords: true`.",
      );
    },
  };
}
