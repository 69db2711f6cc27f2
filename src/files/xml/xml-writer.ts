import { JobDefinitionError, messageOf } from "../../errors/errors.ts";
import type { ItemWriter } from "../../item/item-writer.ts";
import { checkOptionNames } from "../option-names.ts";
import { fileWriter } from "../output/file-writer.ts";
import { ElementEncoder } from "./element-encoder.ts";
import type { XmlWriterOptions } from "./xml-options.ts";
import { escapeAttribute } from "./xml-text.ts";

/** Writes each item as an element on a line of its own. Keys such as `"@id"` are attributes, and null is left out. */
export function xmlWriter<Item>(path: string, options: XmlWriterOptions = {}): ItemWriter<Item> {
  checkOptionNames("xml", options);
  const { element = "item", root = "items", namespaces = {}, encoding = "UTF-8" } = options;
  const roots = root.split("/");
  const prefixes = Object.keys(namespaces).filter((prefix) => prefix !== "");
  const encoder = new ElementEncoder(prefixes);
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
  const opening =
    `<?xml version="1.0" encoding="${isWide ? "UTF-16" : encoding}"?>\n` +
    roots.map((name, index) => `<${name}${index === 0 ? declarations : ""}>\n`).join("");
  const closing = roots.reduce((inner, name) => `</${name}>\n${inner}`, "");
  const bom = isWide || options.bom;
  return fileWriter<Item, { readonly begun: boolean }>(path, { ...options, bom }, "xml", () => ({
    layout: [opening, element],
    start: () => ({ begun: false }),
    encode: (items, { begun }) => ({
      output: `${begun ? "" : opening}${items.map((item) => encoder.element(element, item)).join("\n")}\n`,
      state: { begun: true },
    }),
    end: ({ begun }) => (begun ? "" : opening) + closing,
  }));
}
