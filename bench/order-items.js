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
