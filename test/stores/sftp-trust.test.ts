import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { promisify } from "node:util";
import { sftpStore, type SftpOptions } from "batchwright/files";
import ssh2 from "ssh2";
import { expect, onTestFinished, test, vi } from "vitest";
import { scratchDirectory } from "../support/databases.ts";
import { describeSftp, sshKey, testSftp } from "../support/file-servers.ts";

const run = promisify(execFile);

/** The code of the error that a first request ends in. */
const outcomeOf = (url: string, options: SftpOptions) =>
  sftpStore(options)
    .stat(`${url}/none`)
    .then(
      () => "accepted",
      (error: { code: string }) => error.code,
    );

describeSftp("a host key", () => {
  test("is held against known_hosts as ssh holds it", async () => {
    const [{ url, port, hostKey, options }, directory] = [await testSftp(), scratchDirectory()];
    const [knownHosts, other] = [join(directory, "known_hosts"), await sshKey(join(directory, "other"))];
    const name = `[127.0.0.1]:${port}`;
    const withFile = (text?: string) => {
      if (text !== undefined) writeFileSync(knownHosts, text);
      return outcomeOf(url, { privateKey: options.privateKey, knownHosts });
    };

    expect(await withFile()).toBe("HOST_KEY_UNKNOWN");
    expect(await withFile(`127.0.0.1 ${hostKey}\n# ${name} ${hostKey}`)).toBe("HOST_KEY_UNKNOWN");
    expect(await withFile(`*,!${name} ${hostKey}`)).toBe("HOST_KEY_UNKNOWN");
    expect(await withFile(`@cert-authority * ${hostKey}`)).toBe("HOST_KEY_UNKNOWN");
    expect(await withFile(`${name} ${other}`)).toBe("HOST_KEY_CHANGED");
    expect(await withFile(`${name} ${hostKey}\n@revoked * ${hostKey}`)).toBe("HOST_KEY_REVOKED");
    expect(await withFile(`${name} ${other}\r\nbank,${name} ${hostKey} a comment\r\n`)).toBe("accepted");

    writeFileSync(knownHosts, `${name} ${hostKey}\n`);
    await run("ssh-keygen", ["-H", "-f", knownHosts]);
    expect(readFileSync(knownHosts, "utf8")).toMatch(/^\|1\|/);
    expect(await withFile()).toBe("accepted");
  });

  test("may be given by the fingerprint of any of the server's keys, and of no other", async () => {
    const directory = scratchDirectory();
    const fingerprintOf = async (name: string) => {
      await sshKey(join(directory, name), "ecdsa");
      return (await run("ssh-keygen", ["-lf", join(directory, name)])).stdout.split(" ")[1];
    };
    const [second, stranger] = [await fingerprintOf("second"), await fingerprintOf("stranger")];
    const { url, options } = await testSftp([`HostKey ${join(directory, "second")}`]);

    expect(await outcomeOf(url, { ...options, fingerprint: second })).toBe("accepted");
    expect(await outcomeOf(url, { ...options, fingerprint: stranger })).toBe("HOST_KEY_CHANGED");
    expect(() => sftpStore({ fingerprint: "" })).toThrow("SHA256:");
  });
});

describeSftp("logging in", () => {
  test("takes the user's own key, one with a passphrase, or an agent's", async () => {
    const { url, env, options } = await testSftp();
    const [key, agent] = [join(env.HOME, ".ssh/id_ed25519"), join(env.HOME, "agent")];
    onTestFinished(() => void vi.unstubAllEnvs());
    for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
    expect(await outcomeOf(url, {})).toBe("accepted");

    const child = spawn("ssh-agent", ["-D", "-a", agent], { stdio: "pipe" });
    onTestFinished(() => void child.kill());
    await once(child.stdout, "data");
    await expect.poll(() => existsSync(agent)).toBe(true);
    await run("ssh-add", [key], { env: { ...process.env, SSH_AUTH_SOCK: agent } });
    await run("ssh-keygen", ["-p", "-a", "1", "-N", "open sesame", "-f", key]);
    const privateKey = readFileSync(key);
    expect(await outcomeOf(url, { ...options, privateKey, passphrase: "open sesame" })).toBe("accepted");
    await expect(sftpStore({ ...options, privateKey }).stat(url)).rejects.toThrow("its `passphrase`");

    rmSync(key);
    await expect(sftpStore().stat(url)).rejects.toThrow("accepts no key or password");
    vi.stubEnv("SSH_AUTH_SOCK", agent);
    expect(await outcomeOf(url, {})).toBe("accepted");
  });

  // OpenSSH takes only the passwords of the system's accounts, so this server is ssh2's.
  test.each(["password", "keyboard-interactive"] as const)("by %s happens only at a known host", async (method) => {
    const directory = scratchDirectory();
    const [knownHosts, hostKey] = [join(directory, "known_hosts"), await sshKey(join(directory, "host"))];
    const [offered, clients]: [string[], ssh2.Connection[]] = [[], []];
    const server = new ssh2.Server({ hostKeys: [readFileSync(join(directory, "host"))] }, (client) => {
      clients.push(client.on("error", () => undefined));
      client.on("authentication", (login) => {
        const judge = (password = "") => {
          offered.push(password);
          return password === "p@ss word" ? login.accept() : login.reject();
        };
        if (login.method !== method) login.reject([method]);
        else if (login.method === "password") judge(login.password);
        else login.prompt([{ prompt: "Password:", echo: false }], ([password]) => judge(password));
      });
      client.on("session", (accept) =>
        accept().on("sftp", (start) => {
          const sftp = start();
          sftp.on("STAT", (id) => sftp.status(id, ssh2.utils.sftp.STATUS_CODE.NO_SUCH_FILE));
        }),
      );
    });
    onTestFinished(() => {
      server.close();
      for (const client of clients) client.end();
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    const host = `127.0.0.1:${(server.address() as AddressInfo).port}`;

    expect(await outcomeOf(`sftp://me@${host}`, { password: "p@ss word", knownHosts })).toBe("HOST_KEY_UNKNOWN");
    expect(offered).toEqual([]);

    writeFileSync(knownHosts, `* ${hostKey}`);
    expect(await outcomeOf(`sftp://me@${host}`, { password: "p@ss word", knownHosts })).toBe("accepted");
    expect(await outcomeOf(`sftp://me:p%40ss%20word@${host}`, { knownHosts })).toBe("accepted");
    await expect(sftpStore({ knownHosts }).stat(`sftp://me:mistaken@${host}/a`)).rejects.toThrow(
      `Cannot read sftp://me@${host}/a: the server accepts no key or password that was given for the user me.`,
    );
  });
});
