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

/** Seven orders share each microsecond. */
function timeOf(position: number) {
  const micros = Math.floor(position / 7);
  const toTheMillisecond = new Date(Date.UTC(2026, 0, 30) + Math.floor(micros / 1000)).toISOString();
  return toTheMillisecond.replace("Z", String(micros % 1000).padStart(3, "0"));
}

/**
 * Each order as it stands at the end of the day. The second day adds a tenth as many, the first of them in the first
 * day's last microsecond. It also raises every hundredth old order, in that same microsecond.
 */
function* orders({ day, orders, seed }: Params) {
  const second = day === "2026-01-31";
  for (let number = 1; number <= (second ? orders + orders / 10 : orders); number++) {
    const roll = dice(seed, number);
    const price = 100 + roll(100_000);
    const isNew = !second || number > orders;
    const raised = second && number % 100 === 1 && number < orders - 7;
    yield {
      id: idOf(number),
      updated_at: timeOf(raised ? orders : number > orders ? number - 1 : number),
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
            id bigint primary key, updated_at datetime(6) not null, customer varchar(40), amount decimal(12, 2),
            unique (updated_at, id))`,
        { database: shop },
      ),

      step("orders", { chunkSize: 10_000 })
        .read(all())
        .process(({ id, updated_at, customer, cents, changed }) =>
          changed ? { id, updated_at, customer, amount: money(cents) } : null,
        )
        .write(tableWriter("orders", { database: shop, mode: "upsert" })),

      partnerRows("paid").write(csvWriter(`in/${given.day}/payments.csv`, { separator: ";", bom: true })),
      partnerRows("refunded").write(xlsxWriter(`in/${given.day}/refunds.xlsx`)),

      tasklet("expect", async () => {
        const expected = { orders: 0, changed: 0, settled: 0, owingCents: 0, watermark: "" };
        for (const { updated_at, cents, paid, refunded, changed } of orders(given)) {
          const owing = cents - paid + refunded;
          expected.orders++;
          expected.owingCents += owing;
          if (changed) expected.changed++;
          if (owing === 0) expected.settled++;
          if (updated_at > expected.watermark) expected.watermark = updated_at;
        }
        await writeFile("expected.json", JSON.stringify(expected));
      }),
    ];
  },
});
