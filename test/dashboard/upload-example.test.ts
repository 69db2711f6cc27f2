import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Page } from "playwright-core";
import { expect, test } from "vitest";
import { testDatabase } from "../support/databases.ts";
import { PACKAGE_ROOT, startProcess, testProject } from "../support/processes.ts";
import { inBrowser, open, seriousFindings, shows } from "./browser.ts";

/** The example's slow service, as one that waits at contact 1001 until the file "go" is there, or SIGTERM has come. */
const HELD_SERVICE = `
  import { existsSync } from "node:fs";
  import { setTimeout as sleep } from "node:timers/promises";
  let isEnding = false;
  process.once("SIGTERM", () => (isEnding = true));
  export async function acceptsMail(address: string) {
    while (address.startsWith("contact-1001@") && !isEnding && !existsSync("go")) await sleep(10);
    return address.includes("@");
  }`;

async function upload(page: Page, text: string) {
  await page.getByLabel("A CSV file").setInputFiles({ name: "a.csv", mimeType: "text/csv", buffer: Buffer.from(text) });
  await page.getByRole("button", { name: "Upload" }).click();
}

async function download(page: Page) {
  const [file] = await Promise.all([page.waitForEvent("download"), page.getByRole("link").click()]);
  return readFileSync(await file.path(), "utf8")
    .split("\r\n")
    .slice(1, -1);
}

inBrowser("the upload example", () => {
  test.each([
    ["SIGTERM", "STOPPED"],
    ["SIGKILL", "FAILED"],
  ] as const)("an import completes after %s, and only its owner sees it", async (signal, firstStatus) => {
    const database = await testDatabase("sqlite");
    const project = testProject();
    cpSync(join(PACKAGE_ROOT, "examples/upload"), project.directory, { recursive: true });
    project.write("mail-service.ts", HELD_SERVICE);
    const jiti = (args: string[], PORT = "0") =>
      startProcess(join(PACKAGE_ROOT, "node_modules/.bin/jiti"), args, {
        cwd: project.directory,
        env: { BATCHWRIGHT_DB: database.url, PORT },
      });
    await jiti(["generate.ts", "2000"]).ended;
    const first = jiti(["server.ts"]);
    const [url, port] = await first.printed(/http:\S+:(\d+)\//);
    const [{ page }, { page: other }] = [await open(url), await open(url)];
    const status = page.getByRole("status");

    await upload(page, readFileSync(project.path("contacts.csv"), "utf8"));
    await shows(status, /^(49|50)% done, \d+ rows a second, 2 rejected/);
    await upload(
      other,
      "email,name,joined\nb@example.com,B,2026-01-31\n=1+1,Formula,2026-01-31\nc@example.com,C,never\n",
    );
    await shows(other.getByRole("status"), "Done. 2 rejected.");

    await first.end(signal);
    await shows(status, "The server is away");
    project.write("go", "");
    await jiti(["server.ts"], port).printed(/Open/);

    await shows(status, "Done. 4 rejected.");
    const bad = [500, 1000, 1500, 2000];
    expect(await download(page)).toEqual(
      bad.map((n) => `${n + 1},This address takes no mail.,"nowhere-${n},Contact ${n},2026-01-31"`),
    );
    const others = (await download(other)).toSorted();
    expect(others).toEqual([expect.stringMatching(/^3,.*"'=1\+1,/), expect.stringMatching(/^4,.*never/)]);
    expect(others.join()).not.toContain(project.directory);
    expect(await database.column("select count(*) from contacts group by owner order by 1")).toEqual([1, 1996]);
    const executions = "select status from BATCH_JOB_EXECUTION order by job_execution_id";
    expect(await database.column(executions)).toEqual([firstStatus, "COMPLETED", "COMPLETED"]);
    // An upsert would hide a chunk that was written twice.
    expect(await database.column("select sum(write_count) from BATCH_STEP_EXECUTION")).toEqual([1997]);

    // Executions 1 and 3 are the first user's.
    for (const path of ["1", "3", "1/rejects.csv", "3/rejects.csv", "4"]) {
      expect((await other.request.get(`${url}imports/${path}`)).status()).toBe(404);
    }
    await upload(other, "name\nB\n");
    await shows(other.getByRole("status"), /has not finished.*email/);
    expect(await other.getByRole("status").innerText()).not.toContain(project.directory);
    expect(await seriousFindings(page)).toEqual([]);
  });
});
