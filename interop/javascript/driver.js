// Drives the official JavaScript client. interop/drivers.py says what goes in and out.
import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";

import { SendMessageRequest, taskStateToJSON } from "@a2a-js/sdk";
import { ClientFactory, ClientFactoryOptions } from "@a2a-js/sdk/client";

const [url, binding] = process.argv.slice(2);
const options = { serviceParameters: { Authorization: `Bearer ${process.env.TASKWARD_TOKEN}` } };
const factory = new ClientFactory(
  ClientFactoryOptions.createFrom(ClientFactoryOptions.default, { preferredTransports: [binding] }),
);
const client = await factory.createFromUrl(url);

const say = (value) => console.log(JSON.stringify(value));
const text = (holder) =>
  (holder?.parts ?? []).map(({ content }) => (content.$case === "text" ? content.value : "")).join("");

function show({ id, taskId, status, artifact, artifacts = artifact ? [artifact] : [] }) {
  say({
    id: id ?? taskId,
    state: status ? taskStateToJSON(status.state).replace("TASK_STATE_", "").toLowerCase() : null,
    message: text(status?.message),
    artifacts: Object.fromEntries(artifacts.map((each) => [each.name, text(each)])),
  });
}

const request = ({ text, id, wait = true }) =>
  SendMessageRequest.fromJSON({
    message: { messageId: randomUUID(), role: "ROLE_USER", taskId: id, parts: [{ text }] },
    configuration: { returnImmediately: !wait },
  });

async function showEach(events) {
  for await (const event of events) show(event.payload.value);
}

const calls = {
  card: async () => {
    const { name, capabilities } = await client.getAgentCard(options);
    say({ name, streaming: capabilities.streaming, binding: client.transport.protocolName });
  },
  send: async (call) => show(await client.sendMessage(request(call), options)),
  stream: (call) => showEach(client.sendMessageStream(request(call), options)),
  subscribe: ({ id }) => showEach(client.resubscribeTask({ id }, options)),
  get: async ({ id }) => show(await client.getTask({ id }, options)),
  cancel: async ({ id }) => show(await client.cancelTask({ id }, options)),
};

for await (const line of createInterface({ input: process.stdin })) {
  const call = JSON.parse(line);
  try {
    await calls[call.name](call);
  } catch (error) {
    say({ error: `${error.name}: ${error.message}` });
  }
  say(null);
}
