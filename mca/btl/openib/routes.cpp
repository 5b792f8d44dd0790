#include "mca/btl/openib/routes.hpp"

#include <csignal>
#include <future>
#include <system_error>

#include "framework/util/signals_blocked.hpp"

namespace shunt::openib {
namespace {

constexpr std::chrono::milliseconds first_wait{2}; // enough for a neighbour that is alive
constexpr const char* action = "find a route to the peer's port";

Owned<ibv_ah> create_handle(ibv_pd* domain, ibv_ah_attr path) {
    return Owned<ibv_ah>(created(ibv_create_ah(domain, &path), action));
}

std::future<Owned<ibv_ah>> start_search(ibv_pd* domain, const ibv_ah_attr& path) {
    try {
        const SignalsBlocked blocked;
        return std::async(std::launch::async, create_handle, domain, path);
    } catch (const std::system_error& error) {
        throw VerbsError(action, error.code().value());
    }
}

} // namespace

struct Routes::Route {
    Owned<ibv_ah> handle;
    std::future<Owned<ibv_ah>> search;

    bool is_searching() const {
        return search.valid() && search.wait_for(first_wait.zero()) != std::future_status::ready;
    }
};

Routes::Routes(const Adapter& adapter) : adapter_(adapter) {}
Routes::~Routes() = default;

ibv_ah* Routes::find(const Link& link, const Location& to) {
    std::unique_ptr<Route>& route = routes_[{to.gid, to.lid, link.gid_index}];
    if (!route) route = std::make_unique<Route>();
    if (route->handle) return route->handle.get();

    if (to.network == Network::infiniband) {
        route->handle = create_handle(adapter_.domain(), adapter_.path(link, to));
    } else {
        const bool is_new = !route->search.valid();
        if (is_new) route->search = start_search(adapter_.domain(), adapter_.path(link, to));
        if (route->search.wait_for(is_new ? first_wait : first_wait.zero()) == std::future_status::ready)
            route->handle = route->search.get();
    }
    return route->handle.get();
}

void Routes::forget(const Link& link, const Location& to) {
    const auto found = routes_.find({to.gid, to.lid, link.gid_index});
    if (found == routes_.end() || found->second->is_searching()) return;
    forgotten_.push_back(std::move(found->second));
    routes_.erase(found);
}

void Routes::forget_all() {
    for (auto& [key, route] : routes_) forgotten_.push_back(std::move(route));
    routes_.clear();
}

void Routes::sweep() {
    for (std::unique_ptr<Route>& route : forgotten_)
        if (!route->is_searching()) adapter_.control().discard(std::move(route));
    std::erase(forgotten_, nullptr);
}

} // namespace shunt::openib
