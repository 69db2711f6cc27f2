// A tax service that fails one request in five. POST files sales, once for each key, and POST /quotes only taxes them.
// GET tells what has been filed.
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { z } from "zod";
import { dice } from "../seeded.ts";
import { PERCENT, REGIONS } from "./rates.ts";

const [port = "8787", seed = "1"] = process.argv.slice(2);
const roll = dice(Number(seed));

const Sale = z.object({ key: z.string(), region: z.enum(REGIONS), net: z.int() });
const filed = new Map<string, number>();
const books = { sales: 0, tax: 0, repeats: 0, faults: 0 };

function quote({ region, net }: z.infer<typeof Sale>) {
  return { net, tax: Math.round((net * PERCENT[region]) / 100) };
}

function file(sale: z.infer<typeof Sale>) {
  const [{ key }, { net, tax }] = [sale, quote(sale)];
  if (filed.has(key)) {
    if (filed.get(key) !== net) throw new Error(`${key} was filed with another amount.`);
    books.repeats++;
  } else {
    filed.set(key, net);
    books.sales++;
    books.tax += tax;
  }
  return { net, tax };
}

const server = createServer((request, response) => {
  if (request.method === "GET") return void response.end(JSON.stringify(books));
  json(request)
    .then((body) => {
      const fault = ["busy", "answer lost"][roll(10)];
      if (fault) books.faults++;
      if (fault === "busy") return response.writeHead(503).end();
      const answer = z
        .array(Sale)
        .parse(body)
        .map(request.url === "/quotes" ? quote : file);
      return fault === "answer lost" ? response.destroy() : response.end(JSON.stringify(answer));
    })
    .catch((error) => response.writeHead(400).end(String(error)));
});

server.listen(Number(port), "127.0.0.1", () =>
  console.log(`The tax service is at http://127.0.0.1:${(server.address() as AddressInfo).port}`),
);
