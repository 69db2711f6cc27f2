import { appendFileSync, writeFileSync } from "node:fs";

const GIVEN_NAMES = "Ana Bruno Chloé Dmitri Emma Farid Grace Hiro Inès Jonas".split(" ");
const FAMILY_NAMES = "Almeida Brown Chen Dubois Evans Fischer García Haddad Ito".split(" ");
const CITIES = "Lisbon,Paris,Taipei,Seoul,Zürich,Austin,Nairobi,São Paulo".split(",");
const NOTES = ["", "gift", "leave at the door", "second attempt", "call before delivery"];
const QUOTED_NOTES = ['"fragile, keep upright"', '"marked ""urgent"" by sales"'];

/** Writes made-up orders as CSV. The same count always gives the same bytes: 84 MB for a million. */
export function writeOrders(path, count) {
  const draw = xorshift(1);
  const oneOf = (choices) => choices[draw(choices.length)];
  const padded = (number) => String(number).padStart(2, "0");
  const order = (id) => {
    const amount = `${draw(2000)}.${padded(draw(100))}`;
    const day = `2026-${padded(draw(12) + 1)}-${padded(draw(28) + 1)}`;
    const note = oneOf(draw(10) === 0 ? QUOTED_NOTES : NOTES);
    const customer = `${oneOf(GIVEN_NAMES)} ${oneOf(FAMILY_NAMES)}`;
    return `${[id, customer, `user${draw(500_000)}@example.com`, oneOf(CITIES), amount, draw(20), day, note].join()}\n`;
  };

  writeFileSync(path, "id,customer,email,city,amount,quantity,ordered_on,note\n");
  for (let done = 0; done < count; done += 10_000) {
    const length = Math.min(10_000, count - done);
    appendFileSync(path, Array.from({ length }, (_, index) => order(done + index + 1)).join(""));
  }
}

/** Marsaglia's 32-bit generator. Each call gives a whole number below its argument. */
function xorshift(bits) {
  return (bound) => {
    bits ^= bits << 13;
    bits ^= bits >>> 17;
    bits ^= bits << 5;
    return (bits >>> 0) % bound;
  };
}
