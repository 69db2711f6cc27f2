import { setTimeout as sleep } from "node:timers/promises";

/** Stands for one of the application's services. It is slow enough for an import to be watched. */
export async function acceptsMail(address: string) {
  await sleep(1);
  return /^[^@\s]+@[^@\s]+$/.test(address);
}
