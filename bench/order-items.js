const CITIES = ["Zürich", "São Paulo", "New York", "Lagos", "Oslo", "Kraków", "Mumbai"];
const NOTES = ["", "", "", "leave at the door", 'ring twice, ask for "reception"', "R&D"];

const two = (value) => String(value).padStart(2, "0");

/** Orders as items, made cheaply, so that a writer's own time shows. */
export function* orderItems(count) {
  for (let id = 1; id <= count; id++) {
    const random = Math.imul(id, 0x9e3779b1) >>> 0;
    yield {
      id,
      customer: `Customer ${random % 50_000}`,
      email: `user${id}@example.com`,
      city: CITIES[random % CITIES.length],
      amount: `${random % 9973}.${two(random % 100)}`,
      quantity: random % 20,
      ordered_on: `2026-${two(1 + (random % 12))}-${two(1 + ((random >>> 8) % 28))}`,
      note: NOTES[(random >>> 4) % NOTES.length],
    };
  }
}

/** The room that each field takes in a fixed-width record. */
export const WIDTHS = { id: 9, customer: 16, email: 26, city: 10, amount: 8, quantity: 3, ordered_on: 10, note: 32 };

/** The same record as a mainframe has it, with packed numbers. */
export const COPYBOOK = `
01 order.
   05 id         PIC 9(9) COMP-3.
   05 customer   PIC X(16).
   05 email      PIC X(26).
   05 city       PIC X(10).
   05 amount     PIC S9(5)V99 COMP-3.
   05 quantity   PIC S9(3) COMP-3.
   05 ordered_on PIC X(10).
   05 note       PIC X(32).`;

function* mapped(items, change) {
  for (const item of items) yield change(item);
}

/** The orders, as the writer of that format takes them. */
export function itemsFor(format, count) {
  if (format === "lines") return mapped(orderItems(count), (order) => Object.values(order).join("|"));
  if (format === "types") return mapped(orderItems(count), (order) => ({ type: "order", ...order }));
  return orderItems(count);
}
