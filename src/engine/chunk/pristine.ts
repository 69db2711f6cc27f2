import { Several } from "../../item/item-processor.ts";

// A processor or writer may change an item and then fail. The next attempt must see the item as it was, and as the same
// object. So its own properties are copied, which is cheap, and put back. Objects nested in them are left as they are.

export function copyOf(item: unknown): unknown {
  if (typeof item !== "object" || item === null || ArrayBuffer.isView(item)) return undefined;
  if (item instanceof Several) return copyOf(item.items);
  return Array.isArray(item) ? item.map((element: unknown) => [element, copyOf(element)]) : { ...item };
}

export function putBack(item: unknown, copy: unknown): void {
  if (copy === undefined) return;
  if (item instanceof Several) return putBack(item.items, copy);
  // `copyOf` made the copy of an array from pairs, and that of any other object from its properties.
  if (Array.isArray(item)) {
    const pairs = copy as [unknown, unknown][];
    Reflect.set(item, "length", pairs.length);
    pairs.forEach(([element, inner], index) => {
      Reflect.set(item, index, element);
      putBack(element, inner);
    });
    return;
  }
  const [target, properties] = [item as object, copy as object];
  for (const key of Object.keys(target)) if (!(key in properties)) Reflect.deleteProperty(target, key);
  for (const [key, value] of Object.entries(properties)) Reflect.set(target, key, value);
}
