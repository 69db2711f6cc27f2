import { SaxesParser } from "saxes";
import type { Origin } from "../../errors/origin.ts";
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
export class ElementParser implements NestedParser<XmlElement, XmlPlace> {
  readonly #source: string;
  readonly #options: XmlReaderOptions;
  readonly #path: readonly string[];
  readonly #sax = new SaxesParser();
  readonly #builder: RecordBuilder;
  readonly #document: Ancestor;
  readonly #ancestors: Ancestor[] = [];
  /** Bounds a record's size. Its mark is just after the last tag outside a record. */
  readonly #limit: SizeLimit;
  readonly #maxDepth: number;
  #found: Found<XmlElement, XmlPlace>[] = [];
  #depth = 0;
  #faults = 0;
  #hasRecords: boolean;
  /** Some names that were seen before any record, for a message. */
  readonly #names = new Set<string>();
  /** The length of the start tags that were fed to saxes to resume inside the document. They are no part of the file. */
  readonly #lead: number;
  /** The text since the last tag outside a record: its earlier pieces, and the one in hand with its position. */
  #earlier = "";
  #piece = "";
  #pieceStart: number;
  /** The line at the mark, and the position and line just after the last tag of all. */
  #markLine: number;
  #tagEnd = 0;
  #tagLine: number;
  /** Where the start tag of the record in hand ends. */
  #openEnd = 0;
  #openLine = 0;

  constructor(source: string, { line, place }: NestedState<XmlPlace>, options: XmlReaderOptions) {
    this.#source = source;
    this.#options = options;
    this.#path = options.element.split("/");
    this.#limit = new SizeLimit(options.maxRecordSize, () => this.#origin(Math.max(this.#openLine, this.#markLine)));
    this.#maxDepth = options.maxDepth ?? MAX_DEPTH;
    this.#builder = new RecordBuilder(options);
    this.#document = { name: "", scope: new NamespaceScope(), place: { ...place, inside: "", begun: true } };
    this.#hasRecords = place.begun;

    const sax = this.#sax;
    const lead = place.begun ? place.inside || "<ended/>" : "";
    sax.on("opentag", ({ name, attributes, isSelfClosing }) => isSelfClosing || this.#enter(name, attributes));
    sax.write(lead);
    this.#lead = this.#pieceStart = lead.length;
    sax.line = this.#markLine = this.#tagLine = line;
    // Most tags have no attributes, and looking through saxes's empty dictionary for them is slow.
    let hasAttributes = false;
    sax.on("attribute", () => (hasAttributes = true));
    sax.on("opentag", ({ name, attributes }) => {
      this.#open(name, hasAttributes ? attributes : undefined);
      hasAttributes = false;
    });
    sax.on("closetag", () => this.#close());
    sax.on("text", (text) => this.#builder.text(text));
    sax.on("cdata", (text) => this.#builder.text(text));
    sax.on("error", ({ message }) => this.#fault(message.replace(/^\d+:\d+: /, "")));
  }

  get line(): number {
    return this.#sax.line;
  }

  push(text: string, found: Found<XmlElement, XmlPlace>[]): void {
    [this.#found, this.#piece] = [found, text];
    this.#sax.write(text);
    const end = this.#pieceStart + text.length;
    this.#limit.afterPiece(text, end - this.#lead);
    this.#earlier = this.#sinceMark(end);
    [this.#piece, this.#pieceStart] = ["", end];
  }

  end(): XmlPlace {
    this.#sax.close();
    const { element, allowNoRecords } = this.#options;
    const isBare = [...this.#names]
      .slice(1)
      .every((name) => this.#path.map(localName).slice(0, -1).includes(localName(name)));
    if (this.#hasRecords || allowNoRecords || isBare) return this.#document.place;
    throw malformedFile(
      { source: this.#source },
      `there is no element ${show(element)}. There are ${listTitles([...this.#names])}. ` +
        "Check `element` and `namespaces` or, if this is an empty input, set `allowNoRecords: true`.",
    );
  }

  #open(name: string, attributes: Attributes | undefined): void {
    this.#passTag();
    if (++this.#depth > this.#maxDepth) throw nestedTooDeep(this.#origin(this.line), this.#maxDepth);
    const outer = this.#builder.scope;
    if (outer) return this.#builder.open(name, attributes, outer.inside(attributes));
    const scope = this.#parent.scope.inside(attributes);
    if (this.#isRecord(name, scope)) {
      [this.#openEnd, this.#openLine] = [this.#tagEnd, this.#tagLine];
      return this.#builder.open(name, attributes, scope);
    }
    if (!this.#hasRecords && this.#names.size <= 30) this.#names.add(name);
    this.#enter(name, attributes);
    this.#moveMark();
  }

  #enter(name: string, attributes: Attributes | undefined): void {
    const { scope: outer, place } = this.#parent;
    const scope = outer.inside(attributes);
    const inside = `${place.inside}<${name}${scope === outer ? "" : scope.declarations()}>`;
    this.#depth = this.#ancestors.push({ name, scope, place: { ...place, inside } });
  }

  #close(): void {
    this.#passTag();
    this.#depth--;
    if (!this.#builder.scope) {
      this.#ancestors.pop();
      return this.#moveMark();
    }
    const item = this.#builder.close();
    if (!item) return;
    const end = this.#tagEnd;
    const text = this.#sinceMark(end);
    // No "<" can stand inside a tag, so the last one before its end is its start.
    const tagLength = this.#openEnd - this.#mark;
    const start = text.lastIndexOf("<", tagLength - 1);
    const breaks = this.#openLine > this.#markLine ? text.slice(start, tagLength).match(/\r\n?|\n/g) : undefined;
    const line = this.#openLine - (breaks?.length ?? 0);
    const { place } = this.#parent;
    this.#moveMark();
    this.#found.push({ item, raw: text.slice(start), line, end: end - this.#lead, endLine: this.line, place });
    this.#hasRecords = true;
  }

  #fault(reason: string): void {
    const local = LOCAL_FAULTS.find(([pattern]) => pattern.test(reason))?.[1];
    if (local && this.#builder.scope && ++this.#faults <= MAX_FAULTS) {
      return this.#builder.refuse(`The record is not well formed. ${local}`);
    }
    // saxes closes an element before it looks at the name in the end tag.
    if (reason.startsWith("unexpected close") && this.#found.at(-1)?.end === this.#sax.position - this.#lead) {
      this.#found.pop();
    }
    // After a bare "&" it looks for a ";" however far that is, so the fault lies just after the last tag.
    const sinceTag = this.#sinceMark(this.#sax.position).slice(this.#tagEnd - this.#mark);
    const isAmpersand = /^[^<]*(?:<[^!?][^<]*)?&(?![#\w]+;)/.test(sinceTag.slice(0, 2000));
    const isCut = reason.startsWith("unclosed tag");
    const advice = isAmpersand ? BARE_AMPERSAND : (local ?? (isCut ? "The file may be cut short." : ""));
    const message = `this is not well-formed XML (${reason.replace(/\.$/, "")}). ${advice}`;
    throw malformedFile(this.#origin(isAmpersand ? this.#tagLine : this.line), message.trimEnd());
  }

  #isRecord(name: string, scope: NamespaceScope): boolean {
    return this.#path.every((step, index) => {
      const up = this.#path.length - 1 - index;
      const element = up === 0 ? { name, scope } : this.#ancestors.at(-up);
      if (!element || localName(element.name) !== localName(step)) return false;
      const prefix = step.slice(0, Math.max(step.indexOf(":"), 0));
      const uri = this.#options.namespaces?.[prefix];
      if (uri === undefined) return prefix === "" || step === element.name;
      return element.scope.resolve(element.name, true).uri === uri;
    });
  }

  get #parent(): Ancestor {
    return this.#ancestors.at(-1) ?? this.#document;
  }

  get #mark(): number {
    return this.#lead + this.#limit.mark;
  }

  #passTag(): void {
    this.#tagEnd = this.#sax.position;
    this.#tagLine = this.#sax.line;
  }

  #moveMark(): void {
    this.#limit.moveTo(this.#tagEnd - this.#lead);
    this.#faults = 0;
    this.#markLine = this.#tagLine;
    this.#earlier = "";
  }

  #sinceMark(end: number): string {
    return this.#earlier + this.#piece.slice(Math.max(this.#mark - this.#pieceStart, 0), end - this.#pieceStart);
  }

  #origin(line: number): Origin {
    return { source: this.#source, line };
  }
}
