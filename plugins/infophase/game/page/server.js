// Requests to the game's server, as this browser's player.

const TOKEN = "infophase.game.token";
const ATTEMPTS = 4;

export class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasJoined = () => localStorage.getItem(TOKEN) !== null;
export const forgetPlayer = () => localStorage.removeItem(TOKEN);
export const get = async (path) => (await request("GET", path)).json();
export const post = async (path, body = {}) => (await request("POST", path, body)).json();

export async function join(name) {
  localStorage.setItem(TOKEN, (await post("players", { name })).token);
}

export async function download(path, filename) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await (await request("GET", path)).blob());
  link.download = filename;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

async function request(method, path, body) {
  const headers = {
    "Authorization": `Bearer ${localStorage.getItem(TOKEN)}`,
    "Content-Type": "application/json",
  };
  for (let attempt = 1; ; attempt++) {
    const response = await fetch(`api/${path}`, { method, headers, body: JSON.stringify(body) })
      .catch(() => { throw new Error("The server does not answer. Your choices so far are safe."); });
    if (response.ok) return response;
    if (response.status !== 429 || attempt === ATTEMPTS) {
      const { detail } = await response.json().catch(() => ({ detail: response.statusText }));
      throw new Refused(response.status, detail);
    }
    await new Promise((resolve) => setTimeout(resolve, 300 * attempt));
  }
}
