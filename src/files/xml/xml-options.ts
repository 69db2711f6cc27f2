import type { FileReaderOptions } from "../input/file-reader.ts";
import type { DepthOptions } from "../input/nested-format.ts";
import type { TextOptions } from "../lines/text-input.ts";
import type { TextWriterOptions } from "../output/file-writer.ts";

/** An element: its attributes as `"@name"`, its children by name, and any text beside them as `"#text"`. */
export interface XmlElement {
  [key: string]: XmlValue;
}

/** An element that has only text is that text, one marked `xsi:nil` is null, and a name that repeats is an array. */
export type XmlValue = string | null | XmlElement | XmlValue[];

export interface XmlReaderOptions extends FileReaderOptions, TextOptions, DepthOptions {
  /** The name of the element that is one record. Its parents' names may stand before it, as in `"orders/order"`. */
  readonly element: string;
  /** The prefix that each namespace has in `element` and in keys, whatever the file calls it. Others have none. */
  readonly namespaces?: Readonly<Record<string, string>> | undefined;
  /** Keys whose value is an array even where the element stands only once. */
  readonly arrays?: readonly string[] | undefined;
  /** Whether a document that has other elements, and no `element`, is an empty input. By default it fails the step. */
  readonly allowNoRecords?: boolean | undefined;
}

export interface XmlWriterOptions extends TextWriterOptions {
  /** The name of each item's element. The default is `"item"`. */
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
}
