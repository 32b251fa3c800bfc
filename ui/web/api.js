// Talking to the server, and the page's own addresses.

function withQuery(path, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value != null && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given).toString().replaceAll("%2C", ",")}` : path;
}

export const apiUrl = (path, parameters) => withQuery(`api/${path}`, parameters);

export const pictureUrl = (image, kind) => apiUrl(`images/${encodeURIComponent(image.id)}/${kind}`);

export const link = (view, parameters) => withQuery(`#/${view}`, parameters);

export async function api(path, parameters, options) {
  const response = await fetch(apiUrl(path, parameters), options).catch(() => {
    throw new Error("The server does not answer. Is “cbir serve” still running?");
  });
  const data = await response.json().catch(() => ({ error: "The server failed. Its terminal says why." }));
  if (!response.ok) throw new Error(data.error);
  return data;
}

let known;

export const settings = async () => (known ??= await api("settings"));

export const imageFacts = (id) => api(`images/${encodeURIComponent(id)}`);
