import { job, tasklet } from "batchwright";
import { expect, test } from "vitest";
import { z } from "zod";
import { onEachDatabase } from "../support/databases.ts";
import { testHandler } from "./support.ts";

const steps = [tasklet("only", () => {})];

onEachDatabase("A search by parameter", (dialect) => {
  test("takes the spelling that launches a run, and the one that is shown", async () => {
    const { launcher, api } = await testHandler(dialect);
    const params = {
      shops: [7, 20],
      day: new Date("2026-12-15"),
      days: [new Date("2026-12-15T10:00+01:00")],
      accounts: [9007199254740993n, 2n],
      names: ["O'Hara", 'a "b", c'],
      range: { to: 9, from: [1, null] },
      rate: 1.5,
      code: "7",
    };
    await launcher.run(job("any", { steps }), params);
    await launcher.run(job("any", { steps }), { shops: [7, 21], day: "2026-12-15", rate: "1.5", code: 7 });
    const found = (pair: string) => api.ids(`parameter=${encodeURIComponent(pair)}`);

    for (const { name, text } of (await api.get("/api/executions/1")).parameters) {
      expect(await found(`${name}=${text}`), text).toContain(1);
    }
    const expected = {
      "shops=7,20": [1],
      "shops=[7,20]": [1],
      "shops=7": [],
      "shops=20,7": [],
      "day=2026-12-15": [2, 1],
      "day=2026-12-15T01:00+01:00": [1],
      "day=2026-12-16": [],
      "days=2026-12-15T09:00Z": [1],
      "accounts=9007199254740993,2": [1],
      'range={"to":9,"from":[1,null]}': [1],
      "rate=1.50": [1],
      "code=007": [2],
    };
    for (const [pair, ids] of Object.entries(expected)) expect(await found(pair), pair).toEqual(ids);
  });
});

const dated = job("dated", {
  module: import.meta.url,
  params: z
    .object({
      iso: z.iso.date(),
      time: z.iso.datetime(),
      date: z.date(),
      coerced: z.coerce.date(),
      piped: z.string().pipe(z.coerce.date()),
      dates: z.array(z.coerce.date()),
      range: z.object({ from: z.coerce.date() }),
      own: z.string().regex(/^\d\d\/\d\d\/\d{4}$/),
      text: z.string(),
      ids: z.array(z.number()),
      big: z.array(z.bigint()),
    })
    .partial(),
  steps,
});

test("a date that does not exist, or lies in the year 26, is refused under every kind of schema, and all at once", async () => {
  const { api } = await testHandler("sqlite", { jobs: [dated] });
  const blamed = async (parameters: object) => {
    const { body } = await api.post("/api/parameter-checks", { job: "dated", parameters });
    return [...(body.error?.message ?? "").matchAll(/(?:": |; )([\w.]+): /g)].map(([, name]) => String(name));
  };
  const each = (day: string) => ({
    iso: day,
    time: `${day}T10:00:00Z`,
    date: day,
    coerced: day,
    piped: day,
    dates: ["2024-02-29", day],
    range: { from: day },
    text: day,
  });

  expect(await blamed({ ...each("2024-02-29"), own: "01/01/2024", ids: ["1", "2"], big: ["1"] })).toEqual([]);
  for (const day of ["2026-02-30", "0026-12-15", "26-12-15"]) {
    const names = ["iso", "time", "date", "coerced", "piped", "dates.1", "range.from", "ids.2", "big.1"];
    expect((await blamed({ ...each(day), ids: "1,2,x", big: ["1", "x"] })).sort(), day).toEqual(names.sort());
  }
  expect(await blamed(each("0001-01-01"))).toEqual([]);
  for (const coerced of ["2024-02-29T18:30:00.123456+00:00", "2024-02-29 18:30:00+0100", "2024-02"]) {
    expect(await blamed({ coerced }), coerced).toEqual([]);
  }
  for (const coerced of ["1/2/26", "2024-02-29T18:30", "2026-02-30 18:30:00+0100"]) {
    expect(await blamed({ coerced }), coerced).toEqual(["coerced"]);
  }
  expect((await api.get("/api/jobs")).items[0].dates).toEqual(["date", "coerced", "dates"]);
});
