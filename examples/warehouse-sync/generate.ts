// Plays the shop and its payment partner for one day, and works out what the warehouse must hold after that day's sync.
import { writeFile } from "node:fs/promises";
import { decimal, iterableReader, job, step, tasklet } from "batchwright";
import { csvWriter, xlsxWriter } from "batchwright/files";
import { database, tableWriter } from "batchwright/sql";
import { z } from "zod";
import { dice } from "../seeded.ts";

const params = z.object({
  day: z.enum(["2026-01-30", "2026-01-31"]),
  orders: z.int().min(1000).default(500_000),
  seed: z.int().default(1),
  shop: z.string(),
});
type Params = z.infer<typeof params>;

/** Neighbours here are one and the same JavaScript number. */
const idOf = (number: number) => 2n ** 62n + BigInt(number);
const money = (cents: number) => decimal(cents).times("0.01").toString();

/** Each order as it stands at the end of the day. The second day adds a tenth as many, and raises every hundredth old one. */
function* orders({ day, orders, seed }: Params) {
  const second = day === "2026-01-31";
  for (let number = 1; number <= (second ? orders + orders / 10 : orders); number++) {
    const roll = dice(seed, number);
    const price = 100 + roll(100_000);
    const isNew = !second || number > orders;
    const raised = second && number % 100 === 1;
    yield {
      id: idOf(number),
      customer: `Kundé ${roll(50_000)}`,
      cents: raised ? price + 500 : price,
      paid: [0, price - 50, price + 50][roll(20)] ?? price,
      refunded: roll(20) === 0 ? 25 : 0,
      isNew,
      changed: isNew || raised,
    };
  }
}

export default job("generate-warehouse", {
  params,
  secrets: { shop: "SHOP_DB" },
  steps: (given) => {
    const shop = database(given.shop);
    const all = () => iterableReader(() => orders(given));
    const partnerRows = (name: "paid" | "refunded") =>
      step(name, { chunkSize: 10_000 })
        .read(all())
        .process(({ id, isNew, [name]: cents }) =>
          isNew && cents > 0
            ? { Reference: String(id - idOf(0)), "Order no.": String(id), Amount: money(cents) }
            : null,
        );
    return [
      tasklet(
        "create",
        ({ tx }) => tx.sql`
          create table if not exists orders (
            id bigint primary key, customer varchar(40), amount decimal(12, 2),
            updated_at timestamp(6) not null default current_timestamp(6) on update current_timestamp(6),
            unique (updated_at, id))`,
        { database: shop },
      ),

      step("orders", { chunkSize: 10_000 })
        .read(all())
        .process(({ id, customer, cents, changed }) => (changed ? { id, customer, amount: money(cents) } : null))
        .write(tableWriter("orders", { database: shop, mode: "upsert" })),

      partnerRows("paid").write(csvWriter(`in/${given.day}/payments.csv`, { separator: ";", bom: true })),
      partnerRows("refunded").write(xlsxWriter(`in/${given.day}/refunds.xlsx`)),

      tasklet("expect", async () => {
        const expected = { orders: 0, changed: 0, settled: 0, owingCents: 0 };
        for (const { cents, paid, refunded, changed } of orders(given)) {
          const owing = cents - paid + refunded;
          expected.orders++;
          expected.owingCents += owing;
          if (changed) expected.changed++;
          if (owing === 0) expected.settled++;
        }
        await writeFile("expected.json", JSON.stringify(expected));
      }),
    ];
  },
});
