import type { DeleteObjectCommand, HeadObjectCommand, S3Client } from "@aws-sdk/client-s3";

// Not every service heeds `If-Match` on a delete, and all refuse a signature that has expired. So a request that a frozen
// process sends when it wakes is made harmless by a deadline, which is on the server's own clock.

/** For how long after a look at an object it may be deleted on the strength of that. */
export const DEADLINE_SECONDS = 5;

/** Gives a function that tells, once the command is answered, the server's time at that moment. */
export function serverTimeOf(command: HeadObjectCommand): () => number {
  let time = NaN;
  command.middlewareStack.add(
    (next) => async (args) => {
      const result = await next(args);
      time = Date.parse((result.response as { headers: Record<string, string> }).headers.date ?? "");
      return result;
    },
    { step: "deserialize" },
  );
  return () => time;
}

type Signer = Awaited<ReturnType<S3Client["config"]["signer"]>>;
type Request = Parameters<Signer["sign"]>[0];

/** The SDK's own signers are this too. One that a user has given may not be. */
interface Presigner {
  presign?(request: Request, options: { signingDate: Date; expiresIn: number }): Promise<Request>;
}

const SIGNATURE_HEADERS = /^(authorization|x-amz-(date|security-token|user-agent)|amz-sdk-.*)$/i;

/** Has the command signed in its query, which unlike a signature in its headers says when it expires. */
export function withDeadline(command: DeleteObjectCommand, client: S3Client, since: number): DeleteObjectCommand {
  command.middlewareStack.add(
    (next) => async (args) => {
      const [signer, request] = [(await client.config.signer()) as Presigner, args.request as Request];
      const kept = Object.entries(request.headers).filter(([name]) => !SIGNATURE_HEADERS.test(name));
      const headers = { ...Object.fromEntries(kept), "x-amz-content-sha256": "UNSIGNED-PAYLOAD" };
      const terms = { signingDate: new Date(since), expiresIn: DEADLINE_SECONDS };
      return next({ ...args, request: (await signer.presign?.({ ...request, headers }, terms)) ?? request });
    },
    // The first step after the SDK's own signature.
    { step: "deserialize" },
  );
  return command;
}
