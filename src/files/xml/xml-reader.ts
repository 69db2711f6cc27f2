import type { StandardSchemaV1 } from "@standard-schema/spec";
import { JobDefinitionError } from "../../errors/errors.ts";
import type { ItemReader } from "../../item/item-reader.ts";
import { withPeers } from "../../runtime/optional-peers.ts";
import { checkCount } from "../../values/option-checks.ts";
import { fileReader, type InputPath } from "../input/file-reader.ts";
import type { InputFile } from "../input/input-file.ts";
import { OpenNested, type NestedState } from "../input/nested-format.ts";
import { checkOptionNames } from "../option-names.ts";
import { loadDecoding, UTF_8 } from "../text-encoding.ts";
import type { XmlElement, XmlPlace, XmlReaderOptions } from "./xml-options.ts";

/** Reads each `element` of an XML document as an item. It needs the package saxes. */
export function xmlReader<Schema extends StandardSchemaV1>(
  path: InputPath,
  options: XmlReaderOptions & { readonly schema: Schema },
): ItemReader<StandardSchemaV1.InferOutput<Schema>>;
export function xmlReader<Item = XmlElement>(path: InputPath, options: XmlReaderOptions): ItemReader<NoInfer<Item>>;
export function xmlReader(path: InputPath, options: XmlReaderOptions): ItemReader<unknown> {
  checkOptionNames("xml", options);
  if (!/^[^\s/<>]+(\/[^\s/<>]+)*$/.test(options?.element ?? "")) {
    throw new JobDefinitionError('xmlReader needs `element`, the name of one record, such as "order".');
  }
  checkCount(options.maxRecordSize, "maxRecordSize");
  checkCount(options.maxDepth, "maxDepth");
  return fileReader<XmlElement, NestedState<XmlPlace>>(path, options, {
    kind: `xml element ${options.element}`,
    async open(file, stored) {
      const { ElementParser } = await withPeers("Reading XML", "saxes", () => import("./element-parser.ts"));
      const decoding = await loadDecoding(options.encoding ?? stored?.place.encoding ?? (await statedEncoding(file)));
      const start = stored ?? { line: 1, place: { inside: "", begun: false, encoding: decoding.name } };
      return new OpenNested(file, decoding, new ElementParser(file.path, start, options), start);
    },
  });
}

/** An XML document states its own encoding: UTF-16 by a byte order mark, and any other in its declaration. */
async function statedEncoding(file: InputFile): Promise<string> {
  await file.fillTo(256);
  const head = file.pending.toString("latin1", 0, 256);
  if (/^(ÿþ|þÿ)/.test(head)) return head.startsWith("ÿ") ? "utf-16le" : "utf-16be";
  return /^<\?xml\s[^>]*encoding\s*=\s*["'](?!utf)([\w.-]+)/i.exec(head)?.[1] ?? UTF_8;
}
