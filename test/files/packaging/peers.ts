import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll, describe } from "vitest";
import { directory } from "../drive.ts";

// gpg and Info-ZIP, as the programs at the other end.

const isInstalled = ["gpg", "zip", "unzip"].every((program) => !spawnSync(program, ["-h"]).error);

export const describeWithPeers = (name: string, suite: () => void) =>
  describe(name, { tags: ["slow"], skip: !isInstalled }, suite);

export const PASSPHRASE = "correct horse battery";

/** A keyring of the test file's own, made on first use. Its agent is stopped after the last test. */
export function keyring() {
  let home: string | undefined;
  afterAll(() => {
    if (!home) return;
    execFileSync("gpgconf", ["--homedir", home, "--kill", "all"]);
    rmSync(home, { recursive: true, force: true, maxRetries: 5 });
  });
  const run = (args: string, input?: string | Buffer, passphrase = "") => {
    if (!home) {
      home = mkdtempSync(join(tmpdir(), "gpg-"));
      writeFileSync(join(home, "gpg-agent.conf"), "s2k-count 65536\n");
    }
    const always = ["--homedir", home, "--batch", "--pinentry-mode", "loopback", "--passphrase", passphrase];
    const result = spawnSync("gpg", [...always, "--status-fd", "2", ...args.split(" ")], { input, maxBuffer: 2 ** 28 });
    if (result.status !== 0) throw new Error(`gpg ${args}: ${result.stderr.toString()}`);
    return { output: result.stdout, status: result.stderr.toString() };
  };
  const key = (name: string, algorithms = ["ed25519", "cv25519"], passphrase = "") => {
    const { status } = run(`--quick-gen-key ${name} ${algorithms[0]} sign never`, "", passphrase);
    run(`--quick-add-key ${/KEY_CREATED . (\w+)/.exec(status)?.[1]} ${algorithms[1]} encr never`, "", passphrase);
    const exported = (what: string) => run(`--armor --${what} =${name}`, "", passphrase).output.toString();
    return { public: exported("export"), private: exported("export-secret-keys") };
  };
  return { run, key, gpg: (args: string, input: string | Buffer) => run(args, input).output };
}

export function zipOf(members: Record<string, string | Buffer>, ...flags: string[]) {
  const cwd = directory();
  for (const [name, content] of Object.entries(members)) {
    mkdirSync(dirname(join(cwd, name)), { recursive: true });
    writeFileSync(join(cwd, name), content);
  }
  execFileSync("zip", ["-q", ...flags, "made.zip", ...Object.keys(members)], { cwd });
  return join(cwd, "made.zip");
}

export function unzip(...args: string[]) {
  return execFileSync("unzip", args, { encoding: "utf8" });
}
