import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { describeS3, testSftp } from "../../support/file-servers.ts";
import { testProject } from "../../support/processes.ts";
import { testPlace } from "../inputs/remote.ts";

/** It sends itself SIGNAL just before the first call of the store's method AT. */
const JOB = `
import { writeSync } from "node:fs";
import { job } from "batchwright";
import { moveStep, s3Store, sftpStore } from "batchwright/files";

let { AT, SIGNAL, FROM, TO } = process.env;
const halting = (store) => ({
  ...store,
  [AT]: (call => (...args) => {
    if (AT) (writeSync(2, "halted"), process.kill(process.pid, SIGNAL));
    AT = "";
    return call(...args);
  })(store[AT]),
});

export default job("archive", {
  stores: { "s3://": halting(s3Store()), "sftp://": halting(sftpStore()) },
  steps: [moveStep("archive", { from: FROM, to: TO })],
});
`;

describeS3("a move from SFTP to S3", () => {
  test.each([
    ["SIGKILL", "remove"],
    ["SIGSTOP", "publish"],
  ])("is delivered once after %s before %s", async (SIGNAL, AT) => {
    const [source, target] = await Promise.all([testPlace("sftp"), testPlace("s3")]);
    await source.put("in.csv", "first");
    const env = { ...source.env, ...target.env, FROM: `${source.url}/in.csv`, TO: `${target.url}/` };
    const project = testProject({ "job.js": JOB }, env);
    const owner = project.start("run job.js --lease 1s", { env: { SIGNAL, AT } });
    await owner.printed(/halted/);
    if (SIGNAL === "SIGKILL") await owner.ended;
    expect(await project.cli("run job.js")).toMatchObject({ code: 0 });
    expect([await source.names(), await target.names()]).toEqual([[], ["in.csv"]]);
    expect(String(await target.get("in.csv"))).toBe("first");
    if (SIGNAL === "SIGKILL") return;

    await target.remove("in.csv");
    await source.put("in.csv", "the next");
    expect(await owner.end("SIGCONT")).toMatchObject({ code: 4 });
    expect([await source.names(), await target.names()]).toEqual([["in.csv"], []]);
  });
});

/** It freezes just before its holding folder's method AT, and is killed just after that. */
const HOLDING_JOB = `
import { writeSync } from "node:fs";
import { job } from "batchwright";
import { moveStep, sftpStore } from "batchwright/files";

const { AT, ROOT } = process.env;
const store = sftpStore();
async function holdingFolder(...args) {
  const folder = await store.holdingFolder(...args);
  async function halting() {
    writeSync(2, "halted");
    process.kill(process.pid, "SIGSTOP");
    await folder[AT]();
    process.kill(process.pid, "SIGKILL");
  }
  return { ...folder, [AT]: halting };
}

export default job("archive", {
  stores: { "sftp://": { ...store, holdingFolder } },
  steps: [moveStep("archive", { from: ROOT + "/in.csv", to: ROOT + "/out.csv" })],
});
`;

describeS3("a move within an SFTP server", () => {
  test.each(["make", "take"])("takes no new delivery when its owner wakes before %s, and is killed", async (AT) => {
    const { url, env, put, get, remove } = await testPlace("sftp");
    await put("in.csv", "first");
    const project = testProject({ "job.js": HOLDING_JOB }, { ...env, ROOT: url });
    const owner = project.start("run job.js --lease 1s", { env: { AT } });
    await owner.printed(/halted/);
    expect(await project.cli("run job.js")).toMatchObject({ code: 0 });
    expect(String(await get("out.csv"))).toBe("first");

    await remove("out.csv");
    await put("in.csv", "the next");
    await owner.end("SIGCONT");
    expect(await project.cli("run job.js")).toMatchObject({ code: 3 });
    expect([readdirSync(new URL(url).pathname), String(await get("in.csv"))]).toEqual([["in.csv"], "the next"]);
  });
});

describeS3("abandon", () => {
  test("removes a staged copy through the store that the job's module configures", async () => {
    const { url, directory, options } = await testSftp();
    const module = `
      import { job } from "batchwright";
      import { moveStep, sftpStore } from "batchwright/files";

      const store = { ...sftpStore(${JSON.stringify(options)}), publish: () => Promise.reject(new Error("Down.")) };
      export default job("send", { stores: { "sftp://": store }, steps: [moveStep("send", { from: "in.csv", to: "${url}/" })] });`;
    const project = testProject({ "job.js": module, "in.csv": "only" });
    expect(await project.cli("run job.js")).toMatchObject({ code: 1 });
    expect(readdirSync(directory)).not.toEqual([]);
    expect(await project.cli("abandon 1")).toMatchObject({ code: 0 });
    expect(readdirSync(directory)).toEqual([]);
  });
});
