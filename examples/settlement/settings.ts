import { readFileSync } from "node:fs";

/** A folder, or a URL such as `sftp://acme@sftp.bank.example/~`. */
const BANK = process.env.BANK_URL ?? "bank";

export const FROM_BANK = `${BANK}/download`;
export const TO_BANK = `${BANK}/upload`;

/** A folder, or a URL such as `s3://acme-archive/settlement`. */
export const ARCHIVE = process.env.ARCHIVE_URL ?? "archive";

export const key = (name: `${"ours" | "bank"}.${"public" | "private"}`) => readFileSync(`keys/${name}.asc`, "utf8");
