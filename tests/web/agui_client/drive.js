// Runs AG-UI's own client, which checks every event and their order. One JSON line in, one out.

import { createInterface } from "node:readline";
import { HttpAgent } from "@ag-ui/client";

const agents = {};
for await (const line of createInterface({ input: process.stdin })) {
  const { url, token, threadId, say, resume } = JSON.parse(line);
  const headers = { Authorization: `Bearer ${token}` };
  const agent = (agents[url + threadId] ??= new HttpAgent({ url, threadId, headers }));
  if (say) agent.addMessage({ id: crypto.randomUUID(), role: "user", content: say });
  const events = [];
  const error = await agent
    .runAgent({ resume: resume ?? undefined }, { onEvent: ({ event }) => void events.push(event) })
    .then(() => null, String);
  process.stdout.write(`${JSON.stringify({ events, error, messages: agent.messages })}\n`);
}
