// Makes the manual's screenshots: runs some jobs in a scratch directory, and opens the built dashboard on them.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { createAdaptorServer } from "@hono/node-server";
import { iterableReader, job, JobLauncher, openRepository, split, step, tasklet } from "batchwright";
import { csvReader, field } from "batchwright/files";
import { createHandler } from "batchwright/server";
import { chromium } from "playwright-core";

const IMAGES = fileURLToPath(new URL("../docs/images/", import.meta.url));

const nothing = (name) => tasklet(name, () => {});
const posting = (name) =>
  step(name)
    .read(iterableReader(() => []))
    .write(() => {});

const payments = job("import-payments", {
  module: import.meta.url,
  steps: ({ file }) => [
    nothing("prepare"),
    step("load", { skip: { limit: 100 }, on: { "COMPLETED WITH SKIPS": [nothing("notify")] } })
      .read(
        csvReader(file, {
          fields: {
            id: field.integer(),
            account: field.text(),
            amount: field.decimal({ scale: 2 }),
            currency: field.text(),
          },
        }),
      )
      .process((payment) => {
        if (payment.currency !== "XAU") return payment.amount === "0.00" ? null : payment;
        throw new Error("No exchange rate for XAU", { cause: new Error("The rates service answered 404 Not Found") });
      })
      .write(() => sleep(30)),
    split("post", [[posting("ledger")], [posting("fees")]]),
    nothing("archive"),
  ],
});

/** A file with a few unreadable amounts, and perhaps one record that fails the job. */
function paymentFile(name, count, failingId) {
  const rows = Array.from({ length: count }, (_, index) => {
    const id = index + 1;
    const amount = id % 8000 === 0 ? "n/a" : id % 211 === 0 ? "0.00" : (((id * 7919) % 100_000) / 100).toFixed(2);
    return `${id},GB29-${10_000_000 + ((id * 104_729) % 90_000_000)},${amount},${id === failingId ? "XAU" : "EUR"}\n`;
  });
  writeFileSync(`inbox/${name}.csv`, `id,account,amount,currency\n${rows.join("")}`);
  return { file: `inbox/${name}.csv` };
}

async function runHistory(launcher) {
  const runs = { "account-statements": 7, "close-of-day": 12, "export-customers": 20, "settle-trades": 9 };
  for (const [name, count] of Object.entries(runs)) {
    for (let run = 1; run <= count; run++) {
      const work = tasklet("work", () => sleep(30 * name.length + ((run * 137) % 200)));
      await launcher.run(job(name, { steps: [work] }), { run });
    }
  }
  for (let day = 10; day < 24; day++) {
    await launcher.run(payments, paymentFile(`payments-2026-12-${day}`, 20_000 + (day % 5) * 3000));
  }
}

async function capture(browser, { name, url, height, colorScheme, waitFor }) {
  const page = await browser.newPage({
    viewport: { width: 1280, height },
    deviceScaleFactor: 1.5,
    colorScheme,
    reducedMotion: "reduce",
  });
  await page.goto(url);
  for (const text of waitFor) await page.getByText(text).first().waitFor();
  const path = join(IMAGES, name);
  await page.screenshot({ path });
  await page.close();
  execFileSync("pngquant", ["--force", "--strip", "--output", path, path]);
}

const directory = mkdtempSync(join(tmpdir(), "batchwright-"));
process.chdir(directory);
mkdirSync("inbox");
const repository = await openRepository("sqlite:batchwright.db");
const launcher = new JobLauncher(repository, { log: () => {} });
const server = createAdaptorServer({ fetch: createHandler({ repository, jobs: [payments], token: false }) });
await once(server.listen(0, "127.0.0.1"), "listening");
const url = `http://127.0.0.1:${server.address().port}/`;
const browser = await chromium.launch({ executablePath: process.env.BATCHWRIGHT_TEST_CHROMIUM ?? "/usr/bin/chromium" });
try {
  await runHistory(launcher);
  const failed = await launcher.start(payments, paymentFile("payments-2026-12-31", 100_000, 98_204));
  await Promise.allSettled([failed.completion]);
  const execution = `${url}#/executions/${failed.executionId}`;
  await capture(browser, {
    name: "execution.png",
    url: execution,
    height: 1072,
    colorScheme: "dark",
    waitFor: ["at the peak"],
  });

  const running = await launcher.start(payments, paymentFile("refunds-2027-01-01", 1_000_000));
  const waitFor = ["No exchange rate", /^[1-9]\d%$/];
  await capture(browser, { name: "dashboard.png", url, height: 820, colorScheme: "light", waitFor });
  running.stop();
  await Promise.allSettled([running.completion]);
} finally {
  await browser.close();
  server.close();
  await repository.close();
  rmSync(directory, { recursive: true });
}
