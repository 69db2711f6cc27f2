// Plays the bank. It lays the records out by hand and keeps its own totals, so that the job can be held to them.
import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { iterableReader, job, lateBound, step, tasklet } from "batchwright";
import { linesWriter } from "batchwright/files";
import { generateKey } from "openpgp";
import { z } from "zod";
import { dice } from "../seeded.ts";
import { FROM_BANK, key } from "./settings.ts";

const BAD_ROWS = 37;
const PAYEES = ["山田商事", "佐藤製作所", "ｽｽﾞｷ ｲﾁﾛｳ", "株式会社ソフト表示", "高橋 花子", "Tanaka & Co."];

const digits = (value: number | bigint, width: number) => String(value).padStart(width, "0");

/** Shift_JIS takes one byte for ASCII and half-width kana, and two for the rest. */
const padded = (text: string, bytes: number) => text + " ".repeat(bytes - text.replace(/[^ -~｡-ﾟ]/g, "..").length);

const params = z.object({
  day: z.iso.date(),
  records: z.int().min(100).default(2_000_000),
  seed: z.int().default(1),
});

function* transfers({ day, records, seed }: z.infer<typeof params>) {
  const faults = [
    { amount: "00000012O45" },
    { amount: "000" },
    { due: "20260230" },
    { currency: "EUR" },
    { account: "12-4567" },
    { reference: digits(1, 10) },
  ];
  const payees = PAYEES.map((name) => padded(name, 24));
  const place = dice(seed);
  const faultAt = new Map<number, (typeof faults)[number] | undefined>();
  while (faultAt.size < BAD_ROWS) faultAt.set(2 + place(records - 1), faults[faultAt.size % faults.length]);

  for (let number = 1; number <= records; number++) {
    const roll = dice(seed, number);
    const { reference, account, payee, due, currency, amount } = {
      reference: digits(number, 10),
      account: digits(roll(10_000_000), 7),
      payee: payees[roll(payees.length)],
      due: day.replaceAll("-", ""),
      currency: "USD",
      amount: digits(1 + roll(5_000_000), 11),
      ...faultAt.get(number),
    };
    yield {
      line: number + 1,
      text: reference + account + payee + due + currency + amount,
      cents: /^\d{11}$/.test(amount) ? BigInt(amount) : 0n,
      bad: faultAt.has(number),
    };
  }
}

function* lines(given: z.infer<typeof params>) {
  let sum = 0n;
  yield `H${given.day.replaceAll("-", "")}`;
  for (const { text, cents } of transfers(given)) {
    sum += cents;
    yield text;
  }
  yield `T${digits(given.records, 9)}${digits(sum, 15)}`;
}

const makeKeys = tasklet("make-keys", async () => {
  await mkdir("keys", { recursive: true });
  for (const name of ["ours", "bank"].filter((name) => !existsSync(`keys/${name}.private.asc`))) {
    const { publicKey, privateKey } = await generateKey({ userIDs: { name } });
    await writeFile(`keys/${name}.public.asc`, publicKey);
    await writeFile(`keys/${name}.private.asc`, privateKey, { mode: 0o600 });
  }
});

/** It is bound late, because the keys are not there until the job has begun. */
const delivery = (day: string) =>
  lateBound(() =>
    linesWriter(`${FROM_BANK}/${day}.dat.pgp`, {
      encoding: "shift_jis",
      lineEnd: "\r\n",
      encrypt: { to: key("ours.public"), signWith: key("bank.private") },
    }),
  );

export default job("generate-settlement", {
  params,
  steps: (given) => [
    makeKeys,

    step("deliver", { chunkSize: 10_000 })
      .read(iterableReader(() => lines(given)))
      .write(delivery(given.day)),

    step("mark")
      .read(iterableReader<string>(() => []))
      .write(linesWriter(`${FROM_BANK}/${given.day}.dat.pgp.done`)),

    tasklet("expect", async () => {
      const expected = { posted: 0, cents: 0, rejectedLines: [] as number[] };
      for (const { line, cents, bad } of transfers(given)) {
        if (bad) expected.rejectedLines.push(line);
        else {
          expected.posted++;
          expected.cents += Number(cents);
        }
      }
      await writeFile("expected.json", JSON.stringify(expected));
    }),
  ],
});
