import type { StandardSchemaV1 } from "@standard-schema/spec";
import { JobDefinitionError, messageOf, ParseError } from "../../errors/errors.ts";
import type { ItemReader } from "../../item/item-reader.ts";
import type { ItemWriter } from "../../item/item-writer.ts";
import { withPeers } from "../../runtime/own-package.ts";
import { badValue, BadValue, show } from "../../values/bad-value.ts";
import { checkCount, checkText, checkWhole } from "../../values/option-checks.ts";
import { isDecimal } from "../../values/value-kinds.ts";
import { asciiSample } from "../ebcdic.ts";
import { valueText } from "../fields/value-text.ts";
import { fileReader, type FileReaderOptions, type InputFormat, type InputPath } from "../input/file-reader.ts";
import type { InputFile } from "../input/input-file.ts";
import { MAX_DEPTH, OpenNested, type DepthOptions, type NestedState } from "../input/nested-format.ts";
import type { TextOptions } from "../lines/text-input.ts";
import { checkOptionNames } from "../option-names.ts";
import { fileWriter, type TextWriterOptions } from "../output/file-writer.ts";
import { documentFormat, levelsOf, MAX_INDENT, type EnvelopeOptions, type Members } from "../records/envelope.ts";
import { loadDecoding, UTF_8 } from "../text-encoding.ts";
import type { Declared } from "./entities.ts";
import type { Inherited } from "./inherited-values.ts";
import { escapeAttribute, escapeText } from "./xml-text.ts";

/** An element: its attributes as `"@name"`, its children by name, and, if it has text beside them, all its text as `"#text"`. */
export interface XmlElement {
  [key: string]: XmlValue;
}

/** An element that has only text is that text, one marked `xsi:nil` is null, and a name that repeats is an array. */
export type XmlValue = string | null | XmlElement | XmlValue[];

export interface XmlReaderOptions extends FileReaderOptions, TextOptions, DepthOptions {
  /**
   * The name of the element that is one record. Its parents' names may stand before it, as in `"orders/order"`. With a
   * list, or `*` for any name, each item has its element's name as `"#name"`.
   */
  readonly element: string | readonly string[];
  /**
   * Keys to add to each item from the XML before it, such as `{ batch: "batch/@id", day: "batch/header/day" }`. A path
   * starts at an element around the record, and ends in `?` if the value may be missing.
   */
  readonly inherit?: Readonly<Record<string, string>> | undefined;
  /** Keys whose value is always a string: all the element's text, without the attributes and tags inside it. */
  readonly texts?: readonly string[] | undefined;
  /** The prefix that each namespace has in `element` and in keys, whatever the file calls it. Others have none. */
  readonly namespaces?: Readonly<Record<string, string>> | undefined;
  /** Keys whose value is an array even where the element stands only once. */
  readonly arrays?: readonly string[] | undefined;
  /** Whether a document that has other elements, and no `element`, is an empty input. By default it fails the step. */
  readonly allowNoRecords?: boolean | undefined;
}

export interface XmlWriterOptions<Item = never, Name extends string = string>
  extends TextWriterOptions, EnvelopeOptions<Item, Name> {
  /** The name of the element of each item that has no `"#name"`. The default is `"item"`. */
  readonly element?: string | undefined;
  /** The name of the element around them, or several from the outside in: `"feed/orders"`. The default is `"items"`. */
  readonly root?: string | undefined;
  /** The namespaces to declare, by prefix. The default one has the prefix `""`. */
  readonly namespaces?: Readonly<Record<string, string>> | undefined;
}

/** Where a restart goes on: inside these start tags, or after the document if it has begun and there are none. */
export interface XmlPlace {
  readonly inside: string;
  readonly begun: boolean;
  readonly encoding: string;
  readonly entities?: Declared;
  readonly inherited?: Inherited;
}

const ELEMENT_PATH = /^[^\s/<>]+(\/[^\s/<>]+)*$/;
const INHERITED_PATH = /^([^\s/<>@?]+\/)+@?[^\s/<>@?]+\??$/;

/** Reads each `element` of an XML document as an item. It needs the package saxes. */
export function xmlReader<Schema extends StandardSchemaV1>(
  path: InputPath,
  options: XmlReaderOptions & { readonly schema: Schema },
): ItemReader<StandardSchemaV1.InferOutput<Schema>>;
export function xmlReader<Item = XmlElement>(path: InputPath, options: XmlReaderOptions): NoInfer<ItemReader<Item>>;
export function xmlReader(path: InputPath, options: XmlReaderOptions): ItemReader<unknown> {
  checkOptionNames("xml", options);
  const elements: unknown[] = [options?.element].flat();
  if (elements.length === 0 || !elements.every((each) => typeof each === "string" && ELEMENT_PATH.test(each))) {
    throw new JobDefinitionError('xmlReader needs `element`, the name of one record, such as "order".');
  }
  for (const [key, each] of Object.entries(options.inherit ?? {})) {
    if (typeof each === "string" && INHERITED_PATH.test(each)) continue;
    throw new JobDefinitionError(`\`inherit\` needs a path for "${key}", such as "batch/@id" or "batch/header/day".`);
  }
  checkCount(options.maxRecordSize, "maxRecordSize");
  checkCount(options.maxDepth, "maxDepth");
  const format: InputFormat<XmlElement, NestedState<XmlPlace>> = {
    kind: `xml element ${elements.join(", ")}`,
    alone({ raw, state }) {
      const place = state as XmlPlace | undefined;
      if (!place)
        throw new ParseError(
          "An earlier release kept this record without the elements around it. Load it from a file.",
        );
      const ends = [...place.inside.matchAll(/<([^\s>]+)/g)].map(([, name]) => `</${name}>`).reverse();
      return { format, content: raw + ends.join(""), state: { line: 1, place: { ...place, begun: ends.length > 0 } } };
    },
    async open(file, stored) {
      const { elementParser } = await withPeers("Reading XML", "saxes", () => import("./element-parser.ts"));
      const decoding = await loadDecoding(options.encoding ?? stored?.place.encoding ?? (await statedEncoding(file)));
      const start = stored ?? { line: 1, place: { inside: "", begun: false, encoding: decoding.name } };
      return new OpenNested(file, decoding, elementParser(file.path, start, options), start, true);
    },
  };
  return fileReader(path, options, format);
}

/** An XML document states its own encoding: UTF-16 by a byte order mark, and any other in its declaration. */
async function statedEncoding(file: InputFile): Promise<string> {
  await file.fillTo(256);
  // In every EBCDIC page, a declaration starts with these bytes, and has the same characters.
  const isEbcdic = file.pending.toString("hex", 0, 4) === "4c6fa794";
  const head = asciiSample(file.pending.subarray(0, 256), isEbcdic ? "ibm037" : undefined).toString("latin1");
  if (/^(ÿþ|þÿ)/.test(head)) return head.startsWith("ÿ") ? "utf-16le" : "utf-16be";
  return /^<\?xml\s[^>]*encoding\s*=\s*["'](?!utf)([\w.-]+)/i.exec(head)?.[1] ?? UTF_8;
}

/** Writes each item as an element on a line of its own. Keys such as `"@id"` are attributes, and null is left out. */
export function xmlWriter<Item, Name extends string = string>(
  path: string,
  options: XmlWriterOptions<Item, Name> = {},
): ItemWriter<Item> {
  checkOptionNames("xml", options);
  const { element = "item", root = "items", namespaces = {}, encoding = "UTF-8", indent = 0 } = options;
  checkWhole(indent, 0, MAX_INDENT, "`indent`");
  checkText(element, "`element`");
  const roots = root.split("/");
  const prefixes = Object.keys(namespaces).filter((prefix) => prefix !== "");
  const encoder = new ElementEncoder(prefixes, " ".repeat(indent));
  try {
    for (const name of [element, ...roots, ...prefixes]) encoder.tagsOf(name);
  } catch (cause) {
    throw new JobDefinitionError(`xmlWriter: ${messageOf(cause)}`);
  }
  const declarations = Object.entries(namespaces)
    .map(([prefix, uri]) => ` xmlns${prefix && `:${prefix}`}="${escapeAttribute(uri)}"`)
    .join("");
  // XML requires a byte order mark of UTF-16, and then the one name for both orders.
  const isWide = /^utf-?16/i.test(encoding);
  const prolog = `<?xml version="1.0" encoding="${isWide ? "UTF-16" : encoding}"?>\n`;
  const margin = (level: number): string => " ".repeat(indent * level);
  const levels = (members: Members): { name: string; level: number; attributes: string; lines: string }[] =>
    levelsOf(members, roots.slice(1)).map((own, level) => ({
      name: roots[level] ?? "",
      level,
      ...encoder.members(own, margin(level + 1)),
    }));
  const opening = (header: Members): string =>
    levels(header).reduce(
      (text, { name, level, attributes, lines }) =>
        `${text}${margin(level)}<${name}${level === 0 ? declarations : ""}${attributes}>\n${lines}`,
      prolog,
    );
  const closing = (footer: Members): string =>
    levels(footer).reduce((inner, { name, level, attributes, lines }) => {
      if (attributes) throw new BadValue(`The attributes of ${show(name)} belong in \`header\`.`);
      return `${lines}${margin(level)}</${name}>\n${inner}`;
    }, "");
  const inside = margin(roots.length);
  const records = (before: string, items: readonly Item[]): string =>
    `${before}${inside}${items.map((item) => encoder.element(nameOf(item) ?? element, item, inside)).join(`\n${inside}`)}\n`;
  const bom = isWide || options.bom;
  return fileWriter(path, { ...options, bom }, "xml", () =>
    documentFormat<Item>({ layout: [opening({}), element], opening, records, closing }, options),
  );
}

/** The characters of a name, from the XML 1.0 specification, without the colon. */
const START =
  "A-Z_a-z\\xC0-\\xD6\\xD8-\\xF6\\xF8-\\u02FF\\u0370-\\u037D\\u037F-\\u1FFF\\u2070-\\u218F\\u2C00-\\u2FEF" +
  "\\u3001-\\uD7FF\\uF900-\\uFDCF\\uFDF0-\\uFFFD\\u{10000}-\\u{EFFFF}";
const PART = `[${START}][\\u0300-\\u036F${START}\\-.\\d\\xB7\\u203F\\u2040]*`;
const NAME = new RegExp(`^(?:(${PART}):)?${PART}$`, "u");

/** Bounds the cache of tags, which items whose keys are data would otherwise grow without end. */
const MAX_KNOWN = 10_000;

interface Tags {
  readonly name: string;
  readonly start: string;
  readonly end: string;
}

/** Writes values as elements, in the shape that xmlReader gives. */
class ElementEncoder {
  readonly #prefixes: ReadonlySet<string>;
  readonly #known = new Map<string, Tags>();
  readonly #indent: string;

  constructor(prefixes: readonly string[], indent: string) {
    this.#indent = indent;
    this.#prefixes = new Set(["xml", ...prefixes]);
  }

  /** Throws a BadValue if no element or attribute can have `name`. */
  tagsOf(name: string): Tags {
    const known = this.#known.get(name);
    if (known) return known;
    const [isName, prefix] = NAME.exec(name) ?? [];
    if (!isName) throw badValue(name, "is not an XML name, which starts with a letter and has no spaces or signs");
    if (prefix && !this.#prefixes.has(prefix)) throw badValue(name, "has a prefix that is not in `namespaces`");
    // Joining makes flat strings, which are quicker to copy than concatenated ones.
    const tags = { name, start: ["<", name, ">"].join(""), end: ["</", name, ">"].join("") };
    if (this.#known.size < MAX_KNOWN) this.#known.set(name, tags);
    return tags;
  }

  /** The attributes and the children of an element around the records. Each child starts a line with `margin`. */
  members(members: Members, margin: string): { attributes: string; lines: string } {
    let [attributes, lines] = ["", ""];
    for (const [key, member] of Object.entries(members)) {
      if (member === null || member === undefined) continue;
      if (key.startsWith("@")) attributes += this.#attribute(key, member);
      else for (const each of [member].flat()) lines += `${margin}${this.element(key, each, margin, 2)}\n`;
    }
    return { attributes, lines };
  }

  /** `margin` stands before the element. It is undefined within text, where white space would be content. */
  element(name: string, value: unknown, margin: string | undefined, depth = 1): string {
    const { start, end } = this.tagsOf(name);
    if (!hasMembers(value)) return start + escaped(name, value, escapeText) + end;
    if (depth >= MAX_DEPTH) throw new BadValue(`The item holds itself, or is nested deeper than ${MAX_DEPTH}.`);
    if (Symbol.iterator in value) {
      throw new BadValue(`${show(name)}: a ${value.constructor.name} cannot be one element. Make it a plain object.`);
    }
    const isIndented = this.#indent !== "" && margin !== undefined && value["#text"] === undefined;
    const inner = isIndented ? margin + this.#indent : undefined;
    const gap = isIndented ? `\n${inner}` : "";
    let attributes = "";
    let content = "";
    for (const key in value) {
      const member = value[key];
      if (member === null || member === undefined || (key === "#name" && depth === 1)) continue;
      if (key === "#text") content += textAfter(content, name, escaped(name, member, escapeText));
      else if (key.charAt(0) === "@") attributes += this.#attribute(key, member);
      else if (!Array.isArray(member)) content += gap + this.element(key, member, inner, depth + 1);
      else for (const each of member) content += gap + this.element(key, each, inner, depth + 1);
    }
    if (isIndented && content !== "") content += `\n${margin}`;
    return (attributes ? `<${name}${attributes}>` : start) + content + end;
  }

  #attribute(key: string, value: unknown): string {
    return ` ${this.tagsOf(key.slice(1)).name}="${escaped(key, value, escapeAttribute)}"`;
  }
}

function nameOf(item: unknown): string | undefined {
  const name = hasMembers(item) ? item["#name"] : undefined;
  return name === undefined || name === null ? undefined : valueText(name);
}

/** xmlReader gives an element's whole text after its children. Writing both would say the children's text twice. */
function textAfter(children: string, name: string, text: string): string {
  const pieces = children === "" ? [] : children.split(/<[^>]*>/).filter(Boolean);
  if (pieces.length === 0 || !pieces.every((piece) => text.includes(piece))) return text;
  throw new BadValue(
    `${show(name)}: its "#text" holds the text of its children too. Leave one out, or name it in the reader's \`texts\`.`,
  );
}

function hasMembers(value: unknown): value is Readonly<Record<string, unknown>> {
  return typeof value === "object" && value !== null && !(value instanceof Date) && !isDecimal(value);
}

function escaped(key: string, value: unknown, escape: (text: string) => string): string {
  try {
    return typeof value === "number" ? valueText(value) : escape(valueText(value));
  } catch (error) {
    throw error instanceof BadValue ? new BadValue(`${show(key)}: ${error.message}`) : error;
  }
}
